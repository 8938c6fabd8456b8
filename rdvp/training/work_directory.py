"""A run's directory: the record of what defines the run, and its lock."""

import contextlib
import dataclasses
import importlib.metadata
import json
import logging
import platform
import typing
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Final

import filelock
import jax

from rdvp.core import files
from rdvp.core.errors import InputError, add_error_context
from rdvp.core.version import VERSION
from rdvp.data.protein import Entry
from rdvp.training import devices

_RECORD_FILE: Final = "run.json"
_LIBRARIES: Final = ("jax", "jaxlib", "flax", "optax", "orbax-checkpoint", "numpy")

_log = logging.getLogger(__name__)


def read_config[Config](directory: Path, config_type: type[Config]) -> Config | None:
    """Returns the recorded config, with defaults for newer fields; None for a new directory."""
    if not (path := directory / _RECORD_FILE).exists():
        return None
    with add_error_context(path):
        return build_config(config_type, json.loads(path.read_bytes())["config"])


def replace_config(directory: Path, config: Any) -> None:
    """Changes the recorded config. The caller holds the lock."""
    record = json.loads((directory / _RECORD_FILE).read_bytes())
    _write_record(directory, record | {"config": dataclasses.asdict(config)})


def check_work_directory(directory: Path, config: Any, entries: Sequence[Entry]) -> dict[str, Any]:
    """Raises InputError unless `directory` is new or holds this very run; returns its record."""
    listing = repr([(e.name, e.length, e.split, e.group, e.has_alignment) for e in entries])
    paths = dict.fromkeys(path for entry in entries for path in entry.paths)
    record = {
        "config": dataclasses.asdict(config),
        "data set": files.compute_digest(listing.encode()),
        "data content": files.compute_digest(
            *(files.compute_file_digest(p).encode() for p in paths)
        ),
    }
    if (recorded_config := read_config(directory, type(config))) is None:
        if directory.is_file() or any(directory.glob("[!.]*")):
            raise InputError(f"{directory}: holds files that are not a run's; choose a new one")
        return record
    stored = json.loads((directory / _RECORD_FILE).read_bytes())
    stored["config"] = dataclasses.asdict(recorded_config)
    for name, value in record.items():
        if json.loads(json.dumps(stored.get(name, value))) != json.loads(json.dumps(value)):
            what = "config" if name == "config" else "data set"
            raise InputError(
                f"{directory}: holds a run with another {what}; choose a new directory"
            )
    return record


@contextlib.contextmanager
def lock_work_directory(directory: Path, config: Any, entries: Sequence[Entry]) -> Iterator[None]:
    """Records `config`, a dataclass, and keeps other launches out of `directory` meanwhile."""
    record = check_work_directory(directory, config, entries)
    with contextlib.ExitStack() as stack:
        if devices.is_leader():
            directory.mkdir(parents=True, exist_ok=True)
            stack.enter_context(_acquire_lock(directory))
            if (directory / _RECORD_FILE).exists():
                check_work_directory(directory, config, entries)
            else:
                _write_record(directory, record | _describe_environment())
        devices.synchronise_processes("locked")
        yield


def build_config[Config](config_type: type[Config], values: Mapping[str, Any]) -> Config:
    """Returns a config from the nested dictionary that `dataclasses.asdict` or JSON gives."""
    field_types, fields = typing.get_type_hints(config_type), {}
    for name, value in values.items():
        if name not in field_types:
            raise InputError(f"{config_type.__name__} has no field {name!r}")
        if isinstance(value, Mapping):
            value = build_config(field_types[name], value)
        fields[name] = _to_tuples(value)
    return config_type(**fields)


def _to_tuples(value: Any) -> Any:
    return tuple(map(_to_tuples, value)) if isinstance(value, list) else value


def _write_record(directory: Path, record: Mapping[str, Any]) -> None:
    files.write_text(directory / _RECORD_FILE, json.dumps(record, indent=2) + "\n")


def _acquire_lock(directory: Path) -> contextlib.AbstractContextManager:
    lock = filelock.FileLock(directory / ".lock")
    try:
        return lock.acquire(blocking=False)
    except filelock.Timeout:
        _log.info("%s: another process works here; waiting for it", directory)
        return lock.acquire()


def _describe_environment() -> dict[str, Any]:
    versions = {name: importlib.metadata.version(name) for name in _LIBRARIES}
    return {
        "versions": {"rdvp": VERSION, "python": platform.python_version(), **versions},
        "devices": [device.device_kind for device in jax.devices()],
    }
