"""Reads and writes the versioned `config.json` of a checkpoint or of its secondary part."""

import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Final

from rdvp.core import files
from rdvp.core.errors import InputError, add_error_context, format_one_line

FILE_NAME: Final = "config.json"


def read_json[Config](
    directory: Path, parse: Callable[[dict[str, Any]], Config], max_version: int = 1
) -> Config:
    """Returns `parse` of the stored object, whose `format_version` is at most `max_version`."""
    path = directory / FILE_NAME
    with add_error_context(path):
        try:
            stored = json.loads(path.read_bytes())
            if stored["format_version"] <= max_version:
                return parse(stored)
        except (ValueError, KeyError, TypeError) as error:
            raise InputError(f"is not a checkpoint's config ({format_one_line(error)})") from error
        raise InputError("was written by a newer rdvp; upgrade to read it")


def write_json(directory: Path, content: Mapping[str, Any], version: int = 1) -> None:
    """Atomically writes `content` with `version` as its `format_version`."""
    stored = {"format_version": version, **content}
    files.write_text(directory / FILE_NAME, json.dumps(stored, indent=2) + "\n")
