"""Builds Li & Xu's CATH S35 training set from a local mirror of the PDB.

python -m experiments.build_cath --domains=cath-domain-list.txt \
    --boundaries=cath-domain-boundaries.txt --mirror=PDB --dataset=cath
"""

import json
from pathlib import Path

from absl import flags

from experiments import launch
from rdvp.data import cath

_DOMAINS = flags.DEFINE_string("domains", None, "CATH's domain list, whole or S35.", required=True)
_BOUNDARIES = flags.DEFINE_string("boundaries", None, "CATH's domain boundaries.", required=True)
_MIRROR = flags.DEFINE_string("mirror", None, "A directory of mmCIF or PDB entries.", required=True)
_SEED = flags.DEFINE_integer("seed", 0, "Of the split.")


def main() -> None:
    """Writes the data set, and prints its counts."""
    sources = Path(_DOMAINS.value), Path(_BOUNDARIES.value), Path(_MIRROR.value)
    counts = cath.build_dataset(*sources, Path(launch.DATASET.value), _SEED.value)
    print(json.dumps(counts, indent=2))


if __name__ == "__main__":
    flags.FLAGS.remove_flag_values([launch.ALIGNMENTS.name])
    launch.run_launcher(main)
