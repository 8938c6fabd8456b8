"""Evaluates every saved step of a training run, and tabulates the scores over time."""

import dataclasses
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Final

from rdvp.core import files
from rdvp.core.errors import InputError
from rdvp.data.protein import Entry
from rdvp.evaluation import figures, runner, tables, training_history
from rdvp.evaluation.evaluation_directory import read_evaluation
from rdvp.evaluation.evaluator import Evaluator
from rdvp.network.checkpoint_directory import Checkpoint
from rdvp.pipeline.predictor import Predictor

_SCORE_NAMES: Final = ("long_L_precision", "capped_error", "tm", "lddt")


def evaluate_steps(
    evaluator: Evaluator,
    work_directory: Path,
    dataset: files.PathLike,
    entries: Sequence[Entry],
    output_directory: Path,
    with_figures: bool = True,
) -> str:
    """Runs `evaluator`'s settings on each step into `step-N`, and returns the Markdown table."""
    checkpoint_directories = training_history.list_saved_steps(work_directory)
    if any(output_directory.glob("[!.]*")) and not any(output_directory.glob("step-*/")):
        raise InputError(f"{output_directory}: holds other files; choose a new directory")
    head = evaluator.heads[0]
    means_by_step, protein_class = {}, "held-out"
    for step, checkpoint_directory in checkpoint_directories.items():
        predictor = Predictor([Checkpoint(checkpoint_directory)])
        step_evaluator = dataclasses.replace(evaluator, predictor=predictor)
        directory = output_directory / f"step-{step}"
        runner.run_evaluation(step_evaluator, dataset, entries, directory, with_figures)
        evaluation = read_evaluation(directory)
        rows = evaluation.select_held_out_rows(head)
        if not rows:
            rows = [row for row in evaluation.rows if row["head"] == head]
            protein_class = "training"
        means_by_step[step] = tables.compute_means(rows)

    losses = training_history.read_validation_losses(work_directory)
    best_step = training_history.find_best_step(work_directory)
    lines = [
        [
            f"{step} (best)" if step == best_step else step,
            losses.get(step, ""),
            *(tables.format_cell(means, name, 3, 1) for name in _SCORE_NAMES),
        ]
        for step, means in means_by_step.items()
    ]
    title = f"By step: {head} head, {len(rows)} {protein_class} proteins"
    table = tables.format_table(title, ["Step", "Validation loss", *_SCORE_NAMES], lines)
    files.write_text(output_directory / "steps.md", table)
    content = json.dumps({"best_step": best_step, "steps": means_by_step}, indent=2)
    files.write_text(output_directory / "steps.json", content + "\n")
    if with_figures:
        figures.save_figure(figures.plot_steps(means_by_step), output_directory / "steps.png")
    return table
