"""Logs the stages of one protein's run, and records their durations."""

import contextlib
import logging
import time
from collections.abc import Iterator

_log = logging.getLogger(__name__)


class StageTimer:
    """Collects `timings`: the seconds spent in each stage of the protein `name`."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.timings: dict[str, float] = {}

    @contextlib.contextmanager
    def measure_stage(self, stage: str) -> Iterator[None]:
        """Logs the start of `stage`, and records its wall time."""
        _log.info("%s: %s", self.name, stage)
        start_time = time.monotonic()
        yield
        self.timings[stage] = round(time.monotonic() - start_time, 2)
