"""One trial's process: python -m rdvp.sweeps.trial TRIAL_DIRECTORY DATASET [ALIGNMENTS]."""

import json
import logging
import sys
import threading
from pathlib import Path

import tqdm

from rdvp.core.errors import RdvpError
from rdvp.evaluation import tables, training_history
from rdvp.evaluation.evaluator import Evaluator
from rdvp.network.checkpoint_directory import Checkpoint
from rdvp.pipeline.predictor import Predictor
from rdvp.sweeps.sweep_config import SweepConfig
from rdvp.sweeps.trial_directory import SWEEP_FILE, Trial
from rdvp.training import loop, work_directory


def run_trial(trial: Trial, dataset: str, alignment_directory: str | None = None) -> None:
    """Trains or resumes, scores the validation split, and writes the trial's result."""
    stored_config = json.loads((trial.directory.parent / SWEEP_FILE).read_bytes())
    config = work_directory.build_config(SweepConfig, stored_config)
    train_config = config.build_train_config(trial.read_values())
    checkpoint_directory = loop.train(
        train_config, dataset, trial.work_directory, alignment_directory
    )

    evaluator = Evaluator(Predictor([Checkpoint(checkpoint_directory)]))
    entries = config.select_validation_entries(dataset, alignment_directory)
    rows = [evaluator.evaluate_protein(entry).scores["real"] for entry in entries]
    means = tables.compute_means(rows)
    if config.metric not in means:
        raise RdvpError(f"no validation protein has the score {config.metric}")
    metrics = training_history.read_metrics(trial.work_directory)
    trial.write_result(
        {
            "seconds": round(sum(row.get("seconds", 0) for row in metrics)),
            "scores": means,
            "protein_scores": [row[config.metric] for row in rows],
        }
    )


if __name__ == "__main__":
    logging.basicConfig(format="%(message)s")
    logging.getLogger("rdvp.training").setLevel(logging.INFO)
    tqdm.tqdm.set_lock(threading.RLock())  # The default is a semaphore, which SIGTERM would leak.
    try:
        run_trial(Trial(Path(sys.argv[1])), *sys.argv[2:])
    except RdvpError as error:
        sys.exit(str(error))
