"""Searches an alignment and templates for each protein of a data set. Run it again to resume.

python -m experiments.align --dataset=DIR --database=sequences.fasta --out=alignments
"""

import dataclasses
from pathlib import Path

from absl import flags

from experiments import launch
from rdvp.core.cpus import count_available_cpus
from rdvp.data import datasets, homologues
from rdvp.search.mmseqs import SearchConfig

_DATABASE = flags.DEFINE_string(
    "database", None, "A FASTA file or an MMseqs2 database.", required=True
)
_OUT = flags.DEFINE_string("out", None, "The directory of the alignments.", required=True)
_BATCH_SIZE = flags.DEFINE_integer("batch_size", 8000, "Queries in one search.", lower_bound=1)
_MAX_SEARCHES = flags.DEFINE_integer("max_searches", None, "Stop after this many.", lower_bound=0)
_SENSITIVITY = flags.DEFINE_float("sensitivity", SearchConfig.sensitivity, "MMseqs2's -s.", 1, 9)


def main() -> None:
    """Writes the alignments, and then the table of templates."""
    entries = [e for e in datasets.list_entries(launch.DATASET.value) if e.split != "test"]
    config = SearchConfig(sensitivity=_SENSITIVITY.value, thread_count=count_available_cpus())
    output_directory = Path(_OUT.value)
    homologues.write_templates(entries, output_directory, dataclasses.replace(config, max_hits=50))
    database = Path(_DATABASE.value)
    homologues.write_alignments(
        entries, database, output_directory, config, _BATCH_SIZE.value, _MAX_SEARCHES.value
    )


if __name__ == "__main__":
    launch.run_launcher(main)
