"""Fits a checkpoint's confidence and error bars on validation proteins, and stores them with it.

python -m experiments.calibrate --checkpoint=runs/a --dataset=DIR
python -m experiments.calibrate --checkpoint=runs/a --evaluation=runs/a/validation

The first form folds the proteins, and resumes if it is run again.
"""

import json

from absl import flags

from experiments import evaluation_flags, launch
from rdvp.core.errors import InputError
from rdvp.evaluation import calibration

_EVALUATIONS = flags.DEFINE_multi_string(
    "evaluation", [], "Instead of --dataset: a finished evaluation of these weights."
)
_CONSULT_MSA = flags.DEFINE_bool(
    "consult_msa", False, "From now on, the version 1 `msa` network reads each alignment too."
)


def main() -> None:
    """Calibrates, and prints the cross-validation report."""
    name, *other_names = evaluation_flags.CHECKPOINT.value
    if other_names:
        raise InputError("calibrate an ensemble's checkpoints one at a time")
    if bool(_EVALUATIONS.value) == bool(launch.DATASET.value):
        raise InputError("give either --dataset or --evaluation")
    if _EVALUATIONS.value:
        if _CONSULT_MSA.value:
            raise InputError("--consult_msa changes the predictions, so it needs --dataset")
        report = calibration.calibrate_from_evaluations(name, _EVALUATIONS.value)
    else:
        entries = evaluation_flags.select_flagged_entries("validation")
        decoys = evaluation_flags.DECOYS.value
        report = calibration.calibrate_checkpoint(name, entries, decoys, _CONSULT_MSA.value)
    print(json.dumps(report, indent=2))


if __name__ == "__main__":
    launch.run_launcher(main, requires_dataset=False)
