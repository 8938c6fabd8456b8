"""Scores a checkpoint or an ensemble, with Li & Xu's tables and figures. Run it again to resume.

python -m experiments.evaluate --checkpoint=runs/a --dataset=DIR --out=runs/a/validation
"""

from pathlib import Path

from absl import flags

from experiments import evaluation_flags, launch
from rdvp.core.errors import InputError
from rdvp.data import datasets
from rdvp.evaluation import runner, step_series, training_history
from rdvp.evaluation.evaluator import Evaluator
from rdvp.evaluation.variation import TEMPLATE_TYPES, Variation
from rdvp.network.checkpoint_directory import Checkpoint
from rdvp.network.config import HEADS
from rdvp.pipeline.predictor import Predictor
from rdvp.pipeline.settings import CHOICES, Settings

_OUT = flags.DEFINE_string("out", None, "The output directory.", required=True)
_SPLIT = flags.DEFINE_enum(
    "split", None, ["train", "validation", "test", "all"], "By default validation, or else test."
)
_STEP = flags.DEFINE_string(
    "step", None, "Of a work directory: a saved step, best or all. By default the finished model."
)
_HEAD = flags.DEFINE_enum("head", "both", [*HEADS, "both"], "The head to use.")
_UNTIL = flags.DEFINE_enum("until", "backbone", CHOICES["until"], "The last stage to run.")
_POTENTIAL = flags.DEFINE_enum("potential", "spline", CHOICES["potential"], "For folding.")
_ROWS = flags.DEFINE_integer(
    "rows", 0, "Subsample alignments to this many rows; 1 is the sequence alone.", lower_bound=0
)
_TAGGED = flags.DEFINE_bool("tagged", False, "Give each sequence tags or disordered ends.")
_LINKS = flags.DEFINE_bool(
    "links", False, "Simulate L/5 long-range CA links of 12 Å, a tenth of them false."
)
_TEMPLATE = flags.DEFINE_enum(
    "template",
    None,
    TEMPLATE_TYPES,
    "Add a template: the perturbed native, a relative, or neither.",
)
_FIGURES = flags.DEFINE_bool("figures", True, "Draw the figures and each protein's map.")


def main() -> None:
    """Evaluates, and prints the tables."""
    names, step = evaluation_flags.CHECKPOINT.value, _STEP.value
    if step == "all" and len(names) > 1:
        raise InputError(f"--step=all takes one --checkpoint, got {len(names)}")
    if step not in (None, "all"):
        names = [str(training_history.locate_step(Path(name), step)) for name in names]
    template = _TEMPLATE.value
    template_sources = datasets.list_entries(launch.DATASET.value) if template else []
    evaluator = Evaluator(
        Predictor(list(map(Checkpoint, names))),
        Settings(
            until=_UNTIL.value, potential=_POTENTIAL.value, decoys=evaluation_flags.DECOYS.value
        ),
        HEADS if _HEAD.value == "both" else [_HEAD.value],
        Variation(_ROWS.value, _TAGGED.value, _LINKS.value, template, template_sources),
    )
    entries = evaluation_flags.select_flagged_entries(_SPLIT.value)
    arguments = launch.DATASET.value, entries, Path(_OUT.value), _FIGURES.value
    if step == "all":
        print(step_series.evaluate_steps(evaluator, Path(names[0]), *arguments))
    else:
        print(runner.run_evaluation(evaluator, *arguments))


if __name__ == "__main__":
    launch.run_launcher(main)
