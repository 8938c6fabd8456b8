"""Runs a sweep's trials and writes their ranking. A second run does only what is missing."""

import collections
import dataclasses
import json
import logging
import shutil
import statistics
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Final

from rdvp.core import files
from rdvp.core.errors import InputError, RdvpError
from rdvp.evaluation import figures
from rdvp.evaluation.pair_scoring import list_pair_score_names
from rdvp.evaluation.training_history import TRAINING_PROTEINS_FILE
from rdvp.sweeps import early_stopping, optuna_search, ranking
from rdvp.sweeps.launchers import Job, Launcher, LocalJob
from rdvp.sweeps.sweep_config import SweepConfig, Values
from rdvp.sweeps.trial_directory import SWEEP_FILE, Trial
from rdvp.training import work_directory

_POLL_INTERVAL: Final = 0.5
"""In seconds."""

_log = logging.getLogger(__name__)


def run_sweep(
    config: SweepConfig,
    dataset: files.PathLike,
    directory: Path,
    launcher: Launcher = LocalJob,
    max_parallel: int = 1,
    alignment_directory: files.PathLike | None = None,
) -> str:
    """Runs the trials without a result, failed ones included, and returns the Markdown ranking.

    Any exception, such as KeyboardInterrupt, first cancels the running trials.
    """
    entries = config.select_validation_entries(dataset, alignment_directory)
    if config.metric not in list_pair_score_names():
        raise InputError(f"{config.metric!r} is not a pair score, such as {SweepConfig.metric}")
    group_count = len({entry.group for entry in entries})
    is_rankable = group_count >= ranking.MIN_VALIDATION_GROUPS
    if not is_rankable:
        _log.warning(
            "The validation split has %d groups of homologues, and ranking the trials needs %d",
            group_count,
            ranking.MIN_VALIDATION_GROUPS,
        )
    directory = directory.resolve()
    recorded_config = dataclasses.replace(config, trials=1)  # So that `trials` can be raised.
    with work_directory.lock_work_directory(directory, recorded_config, entries):
        files.write_text(directory / SWEEP_FILE, json.dumps(dataclasses.asdict(config), indent=2))
        data_paths = [Path(path).resolve() for path in (dataset, alignment_directory) if path]
        scheduler = _Scheduler(config, data_paths, directory, launcher)
        scheduler.run_trials(max_parallel, is_rankable and config.early_stopping > 0)
        return _write_ranking(config, scheduler.settings, directory, is_rankable)


class _Scheduler:
    def __init__(
        self, config: SweepConfig, data_paths: Sequence[Path], directory: Path, launcher: Launcher
    ) -> None:
        self._config, self._data_paths, self._launcher = config, data_paths, launcher
        seed_count = len(config.seed_values)
        trials = [
            Trial(directory / f"trial-{index:03}")
            for index in range(config.setting_count * seed_count)
        ]
        self.settings = [trials[i : i + seed_count] for i in range(0, len(trials), seed_count)]
        self._setting_indices = {trial: index // seed_count for index, trial in enumerate(trials)}
        self._pending = collections.deque(trial for trial in trials if not trial.has_result)
        self._running: dict[Trial, Job] = {}

    def run_trials(self, max_parallel: int, stops_early: bool) -> None:
        try:
            while self._pending or self._running:
                while self._pending and len(self._running) < max_parallel:
                    self._start_trial(self._pending.popleft())
                self._collect_ended_trials()
                if stops_early:
                    self._stop_weak_settings()
                if self._running:
                    time.sleep(_POLL_INTERVAL)
        finally:
            for job in self._running.values():
                job.cancel()

    def _start_trial(self, trial: Trial) -> None:
        index = self._setting_indices[trial]
        repetitions = self.settings[index]
        if not all(repetition.has_values for repetition in repetitions):
            first = repetitions[0]
            setting = first.read_setting() if first.has_values else self._propose_setting(index)
            for repetition, seed in zip(repetitions, self._config.seed_values, strict=True):
                repetition.write_values(setting | seed)
        arguments = ["-m", "rdvp.sweeps.trial", str(trial.directory), *map(str, self._data_paths)]
        self._running[trial] = self._launcher([sys.executable, *arguments], trial.log_path)

    def _propose_setting(self, index: int) -> Values:
        if self._config.search == "grid":
            return self._config.list_grid_settings()[index]
        history: list[tuple[Values, float | None]] = []
        for repetitions in self.settings:
            outcomes = [trial.read_outcome() for trial in repetitions if trial.has_result]
            if any("stopped_at_step" in outcome for outcome in outcomes):
                history.append((repetitions[0].read_setting(), None))
            elif outcomes:
                scores = [outcome["scores"][self._config.metric]["mean"] for outcome in outcomes]
                history.append((repetitions[0].read_setting(), statistics.fmean(scores)))
        return optuna_search.propose_setting(self._config, index, history)

    def _collect_ended_trials(self) -> None:
        for trial in [trial for trial, job in self._running.items() if job.has_ended()]:
            del self._running[trial]
            _log.info("%s: %s", trial.directory.name, trial.read_outcome().get("error", "finished"))

    def _stop_weak_settings(self) -> None:
        """All repetitions of a setting stop together, since a mean of survivors would be biased."""
        for index in sorted({self._setting_indices[trial] for trial in self._running}):
            repetitions = self.settings[index]
            others = self.settings[:index] + self.settings[index + 1 :]
            step = early_stopping.find_stopping_step(self._config, repetitions, others)
            if step is None:
                continue
            for trial in repetitions:
                if job := self._running.pop(trial, None):
                    job.cancel()
                elif trial in self._pending:
                    self._pending.remove(trial)
                if not trial.has_result:
                    trial.write_result({"stopped_at_step": step})
                    _log.info("%s: stopped early at step %d", trial.directory.name, step)


def _write_ranking(
    config: SweepConfig, settings: Sequence[Sequence[Trial]], directory: Path, is_rankable: bool
) -> str:
    outcomes = [[trial.read_outcome() for trial in repetitions] for repetitions in settings]
    finished = [[o for o in repetitions if "scores" in o] for repetitions in outcomes]
    unfinished = [o for repetitions in outcomes for o in repetitions if "scores" not in o]
    ranked_settings = ranking.rank_settings([s for s in finished if s], config.metric, is_rankable)
    ranked_trials = ranking.list_ranked_trials(ranked_settings)
    table = ranking.format_ranking(config, ranked_settings, unfinished)
    files.write_text(directory / "ranking.md", table)
    files.write_text(directory / "ranking.json", json.dumps(ranked_trials + unfinished, indent=2))
    if not ranked_trials:
        first_error = next(outcome["error"] for outcome in unfinished if "error" in outcome)
        raise RdvpError(f"no trial finished; the first error: {first_error}")
    figures.save_figure(figures.plot_sweep(ranked_trials, config.metric), directory / "sweep.png")
    best_run = Trial(directory / ranked_trials[0]["name"]).work_directory
    with files.write_atomically(directory / "checkpoint") as temporary_path:
        shutil.copytree(best_run / "checkpoint", temporary_path)
        if (best_run / TRAINING_PROTEINS_FILE).exists():
            shutil.copy(best_run / TRAINING_PROTEINS_FILE, temporary_path)
    return table
