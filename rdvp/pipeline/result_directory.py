"""Decides whether a result directory is finished or may be replaced, and writes one."""

import dataclasses
import json
import logging
import os
import shutil
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any, Final

import numpy as np

from rdvp.core import files
from rdvp.core.errors import InputError
from rdvp.formats.archives import Arrays
from rdvp.pipeline.provenance import Provenance, describe_change, get_command

SUMMARY_FILE: Final = "summary.json"
_SUMMARY_TYPES: Final = {"input_digest": str, "settings": dict, "files": list, "models": list}
_MAX_COMMIT_ATTEMPTS: Final = 3

type FileContents = Iterable[tuple[str, str | bytes | Arrays]]
"""The name and the content of each file. Arrays are saved as `.npz`."""

_log = logging.getLogger(__name__)


def read_summary(directory: Path) -> dict[str, Any] | None:
    """Returns the content of `summary.json`, or None unless rdvp wrote `directory`."""
    try:
        summary = json.loads((directory / SUMMARY_FILE).read_bytes())
    except OSError, ValueError:
        return None
    is_valid = isinstance(summary, dict) and all(
        isinstance(summary.get(key), value_type) for key, value_type in _SUMMARY_TYPES.items()
    )
    return summary if is_valid else None


def is_result_file(path: Path) -> bool:
    """Returns whether `path` is one of the files that rdvp wrote in a result directory."""
    path = path.resolve()
    summary = read_summary(path.parent)
    return summary is not None and path.name in (SUMMARY_FILE, *summary["files"])


def find_altered_files(
    directory: Path, summary: dict[str, Any], compare_content: bool = True
) -> list[str]:
    """Returns the result's files that are absent, or of another size or content than written."""

    def is_intact(name: str) -> bool:
        path, checksum = directory / name, summary.get("file_checksums", {}).get(name)
        try:
            if checksum is None:  # Earlier releases recorded none.
                return path.stat().st_size > 0
            if compare_content:
                return _compute_checksum(path) == checksum
            return path.stat().st_size == checksum["size"]
        except FileNotFoundError:
            return False

    return [name for name in summary["files"] if not is_intact(name)]


@dataclasses.dataclass(frozen=True)
class ResultDirectory:
    """The destination of one result.

    Attributes:
        path: The directory.
        provenance: Of the result that is to be saved there.
        overwrite: Whether results of another input or other settings may be replaced.
        input_paths: The files that the result is computed from, which are never replaced.
    """

    path: Path
    provenance: Provenance
    overwrite: bool = False
    input_paths: Collection[Path] = ()

    def is_finished(self) -> bool:
        """Returns whether the same result is there, complete and unaltered.

        Raises:
            InputError: If the directory holds something that must not be replaced.
        """
        summary = self._read_replaceable_summary()
        if summary is None or describe_change(summary, self.provenance):
            return False
        if summary.get("failures") or "file_checksums" not in summary:
            return False
        if altered := find_altered_files(self.path, summary):
            _log.info("%s: %s is missing or altered; computing it again", self.path, altered[0])
        return not altered

    def save(self, summary: dict[str, Any], contents: FileContents) -> None:
        """Writes the directory atomically, with the files that users added to the previous one.

        Raises:
            InputError: If the directory holds something that must not be replaced.
        """
        self._read_replaceable_summary()
        if (target := self.path.resolve()) == Path.cwd():
            raise InputError(f"{target}: is the working directory; name a directory inside it")
        with files.reserve_temporary_path(target) as temporary_path:
            _write_files(temporary_path, summary, contents)
            for remaining_attempts in reversed(range(_MAX_COMMIT_ATTEMPTS)):
                try:
                    return self._commit(temporary_path, target)
                except FileExistsError, FileNotFoundError:  # Another job has just committed.
                    if self.is_finished():
                        return
                    if not remaining_attempts:
                        raise

    def _commit(self, temporary_path: Path, target: Path) -> None:
        # Checked again, since another job may have saved a result during the write.
        if previous_summary := self._read_replaceable_summary():
            _copy_user_files(target, previous_summary, temporary_path)
            if not self.overwrite:
                _back_up_edited_files(target, previous_summary, temporary_path)
        files.commit_temporary_path(temporary_path, target, replace=previous_summary is not None)

    def _read_replaceable_summary(self) -> dict[str, Any] | None:
        """Returns None if the directory is absent or empty."""
        path = self.path
        if (summary := read_summary(path)) is None:
            if not os.path.lexists(path) or (path.is_dir() and not any(path.iterdir())):
                return None
            if (summary := read_summary(path)) is None:  # Unless another job has just committed.
                raise InputError(
                    f"{path}: exists and is not a result of rdvp; choose another --out"
                )
        commands = get_command(summary), get_command(self.provenance)
        # `predict` writes every file that `secondary` does, so nothing is lost that way.
        if commands[0] != commands[1] and commands != ("secondary", "predict"):
            raise InputError(
                f"{path}: holds the results of rdvp {commands[0]}, which rdvp {commands[1]} "
                "never replaces; choose another --out"
            )
        if change := describe_change(summary, self.provenance):
            self._check_inputs_are_preserved()
            if not self.overwrite:
                raise InputError(
                    f"{path}: holds other results ({change}); use --overwrite or another --out"
                )
        return summary

    def _check_inputs_are_preserved(self) -> None:
        for path in self.input_paths:
            if path.resolve().parent == self.path.resolve() and is_result_file(path):
                raise InputError(f"{path}: is an input and would be replaced; choose another --out")


def _compute_checksum(path: Path) -> dict[str, Any]:
    return {"size": path.stat().st_size, "digest": files.compute_file_digest(path, memoise=False)}


def _write_files(directory: Path, summary: dict[str, Any], contents: FileContents) -> None:
    directory.mkdir()
    checksums = {}
    for name, content in contents:
        if isinstance(content, str):
            (directory / name).write_text(content, encoding="utf-8", newline="\n")
        elif isinstance(content, bytes):
            (directory / name).write_bytes(content)
        else:
            np.savez(directory / name, allow_pickle=False, **content)
        checksums[name] = _compute_checksum(directory / name)
    summary = {**summary, "files": list(checksums), "file_checksums": checksums}
    (directory / SUMMARY_FILE).write_text(json.dumps(summary, indent=2) + "\n")


def _copy_user_files(source: Path, source_summary: dict[str, Any], destination: Path) -> None:
    for path in source.iterdir():
        if path.name in (SUMMARY_FILE, *source_summary["files"]):
            continue
        if is_result_file(destination / path.name):
            raise InputError(f"{path}: was not written by rdvp and would be replaced; move it")
        if path.is_dir() and not path.is_symlink():
            shutil.copytree(path, destination / path.name, symlinks=True, dirs_exist_ok=True)
        else:
            shutil.copy2(path, destination / path.name, follow_symlinks=False)


def _back_up_edited_files(source: Path, source_summary: dict[str, Any], destination: Path) -> None:
    """Keeps the altered files, except those that are only a truncated copy of the new one."""
    for name in find_altered_files(source, source_summary):
        old_path, new_path = source / Path(name).name, destination / Path(name).name
        old_content = old_path.read_bytes() if old_path.is_file() else b""
        new_content = new_path.read_bytes() if new_path.is_file() else b""
        if not new_content.startswith(old_content):
            backup_name = f"edited-{files.compute_digest(old_content)[:8]}-{old_path.name}"
            (destination / backup_name).write_bytes(old_content)
            _log.warning("%s: was altered, and is kept as %s", old_path, backup_name)
