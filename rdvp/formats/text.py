"""Reads a plain or compressed file as text, within the size limits."""

import lzma
import zlib
from pathlib import Path
from typing import IO, Final

import xopen

from rdvp.core import limits
from rdvp.core.errors import InputError, format_one_line

_COMPRESSION_EXTENSIONS: Final = (".gz", ".xz", ".bz2")
_CHUNK_SIZE: Final = 2**22


def split_name(path: Path) -> tuple[str, str]:
    """Returns the stem and the lower-case extension, ignoring a compression extension."""
    if path.suffix.lower() in _COMPRESSION_EXTENSIONS:
        path = path.with_suffix("")
    return path.stem, path.suffix.lower()


def list_files(directory: Path) -> list[Path]:
    """Returns the files of `directory` that are not hidden, sorted by name."""
    try:
        paths = sorted(directory.iterdir())
    except OSError as error:
        raise InputError(f"{directory}: cannot be read ({error.strerror})") from error
    return [path for path in paths if not path.name.startswith(".") and path.is_file()]


def index_files_by_stem(directory: Path, extensions: tuple[str, ...]) -> dict[str, Path]:
    """Maps the stem to the path, for each visible file that has one of `extensions`."""
    named_paths = [(split_name(path), path) for path in sorted(directory.glob("[!.]*"))]
    return {stem: path for (stem, extension), path in named_paths if extension in extensions}


def read_text(path: Path, keep_nul: bool = False) -> str:
    """Returns the content of a UTF-8 file, with Unix line ends.

    NUL characters, which terminate the blocks of a ColabFold alignment, are removed unless
    `keep_nul` is set. Raises InputError if the file is unreadable, empty, binary or too large.
    """
    try:
        if path.is_file():
            _check_size(path.stat().st_size, line_count=0)
        with xopen.xopen(path, "rt", encoding="utf-8-sig", errors="replace", threads=0) as file:
            text = _read_within_limits(file)
    except InputError:
        raise
    except (OSError, EOFError, ValueError, lzma.LZMAError, zlib.error) as error:
        cause = getattr(error, "strerror", None) or format_one_line(error)
        raise InputError(f"cannot be read ({cause})") from error
    if "\ufffd" in text[:2] or text[:200].count("\0") > 10:
        raise InputError("is not plain text; save it as UTF-8")
    # DOS terminates a file with SUB, and concatenated files contain byte-order marks.
    text = text.replace("\x1a", "").replace("\ufeff", "")
    if not keep_nul:
        text = text.replace("\0", "")
    if not text or text.isspace():
        raise InputError("is empty")
    return text


def _read_within_limits(file: IO[str]) -> str:
    """Reads in chunks, so that a file past a limit is rejected before it is all in memory."""
    chunks, character_count, line_count = [], 0, 0
    while chunk := file.read(_CHUNK_SIZE):
        chunks.append(chunk)
        character_count += len(chunk)
        line_count += chunk.count("\n")
        _check_size(character_count, line_count)
    return "".join(chunks)


def _check_size(character_count: int, line_count: int) -> None:
    if character_count > limits.MAX_FILE_BYTES:
        raise InputError(f"is larger than the limit of {limits.MAX_FILE_BYTES >> 20} MiB")
    if line_count > max(limits.MAX_SHORT_LINES, character_count // limits.SHORT_LINE_LENGTH):
        raise InputError(f"has more than the limit of {limits.MAX_SHORT_LINES:,} short lines")
