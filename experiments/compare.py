"""Compares evaluations with the first one: paired differences, 95% intervals and scatter plots.

python -m experiments.compare --evaluation=runs/a/casp13 --evaluation=runs/b/casp13 --out=a_vs_b
"""

from pathlib import Path

from absl import flags

from experiments import launch
from rdvp.evaluation.comparison import compare_evaluations
from rdvp.evaluation.evaluation_directory import read_evaluation
from rdvp.network.config import HEADS

_EVALUATIONS = flags.DEFINE_multi_string(
    "evaluation", None, "An output directory of evaluate. Give two or more.", required=True
)
_OUT = flags.DEFINE_string("out", None, "A new output directory.", required=True)
_HEAD = flags.DEFINE_enum("head", None, HEADS, "By default, each evaluation's first head.")


def main() -> None:
    """Compares, and prints the tables."""
    evaluations = list(map(read_evaluation, _EVALUATIONS.value))
    print(compare_evaluations(evaluations, Path(_OUT.value), _HEAD.value))


if __name__ == "__main__":
    flags.FLAGS.remove_flag_values([launch.DATASET.name, launch.ALIGNMENTS.name])
    launch.run_launcher(main, requires_dataset=False)
