"""Splits FASTA, a3m, Stockholm, Clustal, `.psi` and headerless text into named records."""

import dataclasses
import itertools
import re
import string
from collections.abc import Iterable
from typing import Final, NamedTuple

from rdvp.core import limits
from rdvp.core.errors import InputError

GAP_CHARACTERS: Final = "-.~"

_SAMPLE_LENGTH: Final = 100_000
"""Number of leading characters from which a format is detected."""
_IGNORED_CHARACTERS: Final = str.maketrans(
    "", "", string.whitespace + string.digits + "\xa0\u2002\u2003\u2009\u200b\u202f\u3000"
)
# A bracketed residue code, and a digit between two letters, are not position numbers.
_SIGNIFICANT_DIGITS: Final = re.compile(r"([(\[]\w{1,5}[)\]]|(?<=[A-Za-z])\d(?=[A-Za-z]))")
_FASTA_SEPARATOR: Final = re.compile(r"\n[^\S\n]*>")
_COMMENT_LINE: Final = re.compile(r"(?m)^[^\S\n]*(?:[#;].*|//[^\S\n]*$)")
_ANNOTATION_NAME: Final = re.compile(r"(ss|sa|aa)_(pred|conf|dssp)")
_CLUSTAL_HEADER: Final = re.compile(r"CLUSTAL|.*multiple sequence alignment", re.IGNORECASE)
# A capitalised word, a word with a letter that is no standard residue, or two lower-case words.
_TEXT_WORD: Final = re.compile(
    r"(?<!\S)(?:[A-Z][a-z]{2,19}(?=\W*\s\S)|[A-Za-z]{0,12}[bjouz][a-z]{0,12}|[a-z]{1,9} [a-z]{1,9})"
    r"(?=[\s,:]|$)"
)
_UNSUPPORTED_FORMATS: Final = {
    "a structure": r"(ATOM  |HETATM)[ \d]{5} |data_\S+\s*$|HEADER    ",
    "a UniProt or GenBank entry": r"ID   \S+ |LOCUS  ",
    "a rich-text document": r"\{\\rtf",
    "a web page": r"(?i:<!doctype|<html)",
    "a contact list": r"PFRMAT ",
    "a profile HMM": r"HMMER\d|HHsearch \d",
    "a BLAST or HHsearch report": r"T?BLAST[PNX] \d|Match_columns ",
    "FASTQ reads": r"@\S+.*\n[ACGTN]+\n\+",
}


class Record(NamedTuple):
    """One row of a sequence file."""

    name: str
    """The first word of the header."""
    letters: str
    """Residues and gaps as written, without white space and position numbers."""


@dataclasses.dataclass
class RecordSet:
    """The records of one alignment or one batch."""

    records: list[Record]
    format_name: str
    is_aligned: bool = False
    """True if the format itself implies an alignment."""
    has_insertions: bool = False
    """True if lower-case letters are insertions, as in a3m."""
    name: str = ""
    """The result name of an alignment, if it is not the file's stem."""
    warnings: list[str] = dataclasses.field(default_factory=list)
    """Descriptions of the content that was left out or reinterpreted."""
    errors: dict[Record, str] = dataclasses.field(default_factory=dict)
    """The reason for each record that is not a valid sequence."""

    def select_query(self, index: int) -> None:
        """Moves the record at `index` to the front."""
        self.records.insert(0, self.records.pop(index))


def parse_records(text: str, aligned: bool | None = None) -> RecordSet:
    """Detects the format of `text` and splits it into records, without annotation rows.

    `aligned` is True if the text is known to be an alignment. It decides whether headerless
    lines without gaps are separate rows or one wrapped sequence.
    """
    sample = text[:_SAMPLE_LENGTH].lstrip()
    if not sample.startswith(">"):
        _reject_unsupported_format(sample)
    if sample.upper().startswith("# STOCKHOLM"):
        record_set = _parse_stockholm(text)
    elif not sample.startswith((">", "#", ";")) and _CLUSTAL_HEADER.match(sample[:200]):
        record_set = _parse_clustal(text)
    elif sample.startswith(">") or (">" in text and _FASTA_SEPARATOR.search(text)):
        record_set = _parse_fasta(text, aligned)
    else:
        record_set = _parse_headerless(_remove_comments(text), aligned)
    remove_annotation_rows(record_set)
    return record_set


def remove_annotation_rows(record_set: RecordSet) -> None:
    """Removes HH-suite's `ss_pred`-like rows, and records a warning that names them."""
    names = {name for name, _ in record_set.records if _ANNOTATION_NAME.fullmatch(name)}
    if names:
        record_set.records = [record for record in record_set.records if record.name not in names]
        record_set.warnings.append(f"left out the annotation rows {', '.join(sorted(names))}")


def clean_letters(text: str) -> str:
    """Removes white space and position numbers."""
    letters = text.replace("\n", "")
    if letters.replace("-", "").isalpha():
        return letters
    parts = _SIGNIFICANT_DIGITS.split(text) if len(text) < _SAMPLE_LENGTH else [text]
    parts[::2] = [part.translate(_IGNORED_CHARACTERS) for part in parts[::2]]
    return "".join(parts)


def has_gaps(letters: str) -> bool:
    """Returns whether `letters` contains one of GAP_CHARACTERS."""
    return any(gap in letters for gap in GAP_CHARACTERS)


def check_record_count(count: int) -> None:
    """Raises InputError if `count` exceeds `limits.MAX_ROWS`."""
    if count > limits.MAX_ROWS:
        raise InputError(
            f"has {count:,} records, and rdvp takes {limits.MAX_ROWS:,}; split or thin it"
        )


def _reject_unsupported_format(sample: str) -> None:
    for description, pattern in _UNSUPPORTED_FORMATS.items():
        if re.search(rf"(?m)^[^\S\n]*(?:{pattern})", sample[:10_000]):
            raise InputError(f"looks like {description}, not a FASTA file or an alignment")


def _remove_comments(text: str) -> str:
    has_comments = "#" in text or ";" in text or "//" in text
    return _COMMENT_LINE.sub("", text) if has_comments else text


def _parse_fasta(text: str, aligned: bool | None) -> RecordSet:
    check_record_count(text.count("\n>") + 1)
    preamble, *chunks = _FASTA_SEPARATOR.split("\n" + text)
    if preamble := _remove_comments(preamble).strip():
        first_line = preamble[:30].partition("\n")[0]
        raise InputError(f"{first_line!r} stands before the first '>' header")
    record_set = RecordSet([], "FASTA")
    for chunk in chunks:
        header, _, body = chunk.partition("\n")
        name = header.split(None, 1)[0] if header.strip() else ""
        # In an alignment, text in a later row changes its column count, which is checked.
        _append_record(record_set, name, body, check_text=not (aligned and record_set.records))
    return record_set


def _append_record(record_set: RecordSet, name: str, body: str, check_text: bool) -> None:
    body = _remove_comments(body)
    record = Record(name, clean_letters(body))
    record_set.records.append(record)
    if check_text and (text_line := _find_text(body[:_SAMPLE_LENGTH].strip())):
        record_set.errors[record] = (
            f"{text_line[:40]!r} is text, not residues; put it in a '>' header line"
        )


def _find_text(body: str) -> str | None:
    """Returns a title or description that stands among the residues of `body`, or None."""
    if body.isalpha():
        return None
    first_line, _, remainder = body.partition("\n")
    second_line = remainder.lstrip().partition("\n")[0]
    is_short = len(first_line) < len(second_line) and not re.search(r"\S{21}", first_line)
    if is_short and re.search("(?i)[bjouz]", first_line):
        return first_line.strip()
    if body.isupper() or not re.search("[A-Z]{10}", body) or not (word := _TEXT_WORD.search(body)):
        return None
    return body[body.rfind("\n", 0, word.start()) + 1 :].partition("\n")[0].strip()


def _parse_stockholm(text: str) -> RecordSet:
    end = text.find("\n//")
    if end >= 0 and "STOCKHOLM" in text[end:]:
        raise InputError("holds several alignments; give each a file of its own")
    lines = (line for line in text.split("\n") if line.strip() != "//")
    record_set = RecordSet(_join_blocks(lines), "Stockholm", is_aligned=True)
    # jackhmmer names the alignment after its query and the iteration: `query-i3`.
    if identifier := re.search(r"#=GF[ \t]+ID[ \t]+(\S+?)(?:-i\d+)?\s", text):
        names = [name for name, _ in record_set.records]
        names += [re.sub(r"/\d+-\d+$", "", name) for name in names]
        if identifier[1] in names:
            record_set.select_query(names.index(identifier[1]) % len(record_set.records))
    return record_set


def _parse_clustal(text: str) -> RecordSet:
    _, *lines = text.lstrip().split("\n")
    rows = (line if line.strip("*:. \t\xa0") else "" for line in lines)
    return RecordSet(_join_blocks(rows), "Clustal", is_aligned=True)


def _join_blocks(lines: Iterable[str]) -> list[Record]:
    """Joins interleaved `name letters` lines. Rows that share a name stay separate rows."""
    names: list[str] = []
    segments: list[str] = []
    indices_after_blank_line = {0}
    for line in lines:
        name, segment, *_ = *line.split(None, 1), "", ""
        if not name:
            indices_after_blank_line.add(len(names))
        elif not name.startswith("#"):
            names.append(name)
            segments.append(segment)
    rows: dict[tuple[str, int], list[str]] = {}
    occurrences: dict[str, int] = {}
    for index, (name, segment) in enumerate(zip(names, segments, strict=True)):
        if name == names[0]:
            repeats_first_rows = names[index : index + 2] == names[:2] != [name, name]
            if index in indices_after_blank_line or repeats_first_rows:
                occurrences.clear()
        occurrences[name] = occurrences.get(name, 0) + 1
        rows.setdefault((name, occurrences[name]), []).append(segment)
        check_record_count(len(rows))
    return [Record(name, clean_letters("\n".join(row))) for (name, _), row in rows.items()]


def _parse_headerless(text: str, aligned: bool | None) -> RecordSet:
    """Reads `name letters` lines, PSICOV's one row per line, or one wrapped sequence."""
    sample_lines = [line for line in text[:_SAMPLE_LENGTH].split("\n") if line.strip()]
    if any(re.search(r"(?<!\S)-?\d+\.\d", line) for line in sample_lines[:99]):
        raise InputError("looks like a table of numbers, not a FASTA file or an alignment")
    has_row_names = _has_row_names(sample_lines[:99])
    if not (has_row_names or aligned or (aligned is None and _are_gapped_rows(sample_lines))):
        record_set = RecordSet([], "no header")
        _append_record(record_set, "", text, check_text=True)
        if not record_set.errors:
            _check_wrapping(sample_lines)
        return record_set
    check_record_count(text.count("\n") - text.count("\n\n"))
    if has_row_names:
        return RecordSet(_join_blocks(text.split("\n")), "named rows")
    rows = filter(None, map(clean_letters, text.split("\n")))
    records = [Record(f"line {number}", row) for number, row in enumerate(rows, 1)]
    return RecordSet(records, "rows without names", is_aligned=True)


def _are_gapped_rows(lines: list[str]) -> bool:
    return len(lines) > 1 and any(has_gaps(line.rstrip(". ")) for line in lines)


def _has_row_names(lines: list[str]) -> bool:
    """Returns whether the first word of each line is a name, not residues or a position."""
    split_lines = [line.split() for line in lines]
    if not split_lines or not all(_is_grouped(words[1:]) for words in split_lines):
        return False
    first_words = [words[0] for words in split_lines]
    if all(re.fullmatch("[0-9]{1,9}", word) for word in first_words):
        steps = [int(after) - int(before) for before, after in itertools.pairwise(first_words)]
        return steps[:1] == [1]
    if not all(re.fullmatch(r"[A-Za-z~-]+", word) for word in first_words):
        return True
    has_name_case = split_lines[0][1].isupper() and not first_words[0].isupper()
    return has_name_case or (len(lines) > 1 and not all(map(_is_grouped, split_lines)))


def _is_grouped(words: list[str]) -> bool:
    """Returns whether `words` are one run of residues, or equal groups and a shorter last one."""
    if not words or len(words[0]) < 2 or words[0].isdigit():
        return False
    *full_lengths, last_length = map(len, words)
    return all(length == len(words[0]) >= last_length for length in full_lengths)


def _check_wrapping(lines: list[str]) -> None:
    """Raises InputError if headerless `lines` are several sequences or include a title."""
    rows = [row for line in lines if (row := clean_letters(line).removesuffix("*"))]
    if len(rows) < 2:
        return
    advice = "and no header; put a '>name' line above each protein"
    width = len(rows[0])
    if any(len(row) != width for row in rows[:-1]) or len(rows[-1]) > width:
        raise InputError(f"has lines of unequal length {advice}")
    # Wrapping uses a multiple of 10 columns; variants of one protein have any length.
    if width % 10 and len(rows[-1]) == width:
        identical_count = sum(first == second for first, second in zip(*rows[:2], strict=True))
        if 2 * identical_count > width:
            raise InputError(f"has similar lines of {width} letters {advice}")
