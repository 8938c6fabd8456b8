"""Derives safe, unique and stable result names from record and file names."""

import collections
import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path
from typing import Final, NamedTuple

from anyascii import anyascii

from rdvp.formats import text

BATCH_SUMMARY_FILENAME: Final = "proteins.tsv"
RESERVED_NAMES: Final = (BATCH_SUMMARY_FILENAME, "index.html")
"""The files of a batch's output directory, whose names no protein may have."""
MAX_NAME_LENGTH: Final = 80

_PLACEHOLDER_NAME: Final = re.compile(
    r"(?i)query|seq|sequence|protein|target|input|unnamed|untitled|101|\w\|protein(\|.*)?"
)


class NameSource(NamedTuple):
    """The origin of a protein, from which its name is derived."""

    path: Path
    record: str
    """The name in the file, or "" if the protein is named after the file."""
    is_only_protein: bool
    """True if the file holds no other protein."""


def sanitise_name(name: str) -> str:
    """Returns an ASCII form of `name` that is a safe file name on Linux, macOS and Windows.

    Greek letters are spelled out, and other scripts are transliterated.
    """
    if not name.isascii():
        characters = unicodedata.normalize("NFKC", name[: 4 * MAX_NAME_LENGTH])
        name = anyascii("".join(map(_spell_greek_letter, characters)))
    safe_name = re.sub(r"[^A-Za-z0-9._-]+", "_", name)[:MAX_NAME_LENGTH].strip("._-") or "protein"
    # Windows reserves these names for devices.
    return re.sub(r"(?i)^(con|prn|aux|nul|com\d|lpt\d)(?=\.|$)", r"\1_", safe_name)


def _spell_greek_letter(character: str) -> str:
    letter = re.fullmatch(r"GREEK (SMALL|CAPITAL) LETTER (\w+)", unicodedata.name(character, ""))
    if not letter:
        return character
    spelling = letter[2].lower().replace("lamda", "lambda")
    return spelling if letter[1] == "SMALL" else spelling.capitalize()


def derive_names(sources: Sequence[NameSource], from_directory: bool) -> list[str]:
    """Returns a unique name for each protein: its record name, or else its file's stem.

    In a directory, the file's name replaces a record name that occurs in several files or is a
    placeholder such as `query`. So no name depends on the order of the files.
    """
    if not from_directory:
        raw_names = [source.record or text.split_name(source.path)[0] for source in sources]
        return make_names_unique(list(map(sanitise_name, raw_names)))
    candidates = list(map(_list_candidates, sources))
    names = [options[0] for options in candidates]
    for collision_count in (1, 2, 3):
        paths_by_name = collections.defaultdict(set)
        for name, source in zip(names, sources, strict=True):
            paths_by_name[name.lower()].add(source.path)
        names = [
            options[collision_count] if len(paths_by_name[name.lower()]) > 1 else name
            for name, options in zip(names, candidates, strict=True)
        ]
    return make_names_unique(names)


def _list_candidates(source: NameSource) -> tuple[str, str, str, str]:
    """Returns the preferred name, and the names to use after one, two and three collisions."""
    suffix = "" if source.is_only_protein else f"_{source.record}"
    stem_name = sanitise_name(text.split_name(source.path)[0] + suffix)
    file_name = sanitise_name(source.path.name.replace(".", "_") + suffix)
    if not source.record:
        return stem_name, stem_name, stem_name, file_name
    is_placeholder = source.is_only_protein and _PLACEHOLDER_NAME.fullmatch(source.record)
    preferred_name = stem_name if is_placeholder else sanitise_name(source.record)
    return preferred_name, stem_name, file_name, file_name


def make_names_unique(names: Sequence[str]) -> list[str]:
    """Appends `_2`, `_3`... to repeated and reserved names, comparing without case."""
    original_names = {name.lower() for name in names}
    counts = dict.fromkeys(RESERVED_NAMES, 1)
    unique_names = []
    for name in names:
        key = name.lower()
        counts[key] = counts.get(key, 0) + 1
        if counts[key] > 1:
            while f"{key}_{counts[key]}" in original_names:
                counts[key] += 1
            name = f"{name}_{counts[key]}"
        unique_names.append(name)
    return unique_names
