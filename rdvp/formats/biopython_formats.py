"""Reads PHYLIP, PIR, MSF and NEXUS through Biopython.

Each parser takes text and returns None if the text is not in its format.
"""

import contextlib
import io
import re
import warnings
from collections.abc import Iterator
from typing import Final

from rdvp.core.errors import InputError, format_one_line
from rdvp.formats import records
from rdvp.formats.records import Record, RecordSet

MAX_QUADRATIC_ROWS: Final = 10_000
"""Biopython's time for MSF and NEXUS is quadratic in the row count."""

_PHYLIP_HEADER: Final = re.compile(r"\s*(\d{1,9})[ \t]+(\d{1,9})(?:[ \t]+[A-Za-z]+)?[ \t]*\n")
_PHYLIP_DIALECTS: Final = ("phylip-relaxed", "phylip", "phylip-sequential")
_PIR_HEADER: Final = re.compile(r"(?m)^[ \t]*>(?:P1|F1|D[1LC]|R[LC]|N[13]|XX);")
_PIR_WITHOUT_DESCRIPTION: Final = re.compile(
    r"(?m)^(>.*\n)(?=(?:[A-Za-z.~/-]{10} ?){3}|[A-Za-z.~/ -]*\*$)"
)
_MSF_HEADER: Final = re.compile(r"(?m)^.{0,300}MSF: +\d+ +Type:")


def parse_phylip(text: str) -> RecordSet | None:
    """Parses interleaved or sequential PHYLIP, with names of any length or of ten characters."""
    if not (header := _PHYLIP_HEADER.match(text)):
        return None
    row_count, column_count = int(header[1]), int(header[2])
    records.check_record_count(row_count)
    body = _remove_blank_lines(text[header.end() :])
    if (row_count, column_count) == (10, 20) and body.count("\n") < 10:
        return None  # This is the position ruler above a sequence copied from UniProt.

    from Bio import AlignIO

    for dialect in _PHYLIP_DIALECTS if row_count <= body.count("\n") else ():
        with contextlib.suppress(ValueError):
            alignment = AlignIO.read(io.StringIO(f"{row_count} {column_count}\n{body}"), dialect)
            if alignment.get_alignment_length() == column_count:
                rows = [Record(row.id, str(row.seq)) for row in alignment]
                return RecordSet(rows, "PHYLIP", is_aligned=True)
    raise InputError(
        f"is not valid PHYLIP with the {row_count} rows of {column_count} columns "
        "that its first line declares"
    )


def parse_pir(text: str) -> RecordSet | None:
    """Parses PIR. In a MODELLER alignment, the first `sequence:` entry is the query."""
    if not _PIR_HEADER.search(text, 0, 10_000) or not re.search(r"(?m)\*[ \t]*$", text):
        return None
    records.check_record_count(text.count("\n>") + 1)

    from Bio import SeqIO

    # MODELLER's comment lines start with `C;` or `R;`.
    content = re.sub(r"(?m)^[ \t]*(?:[CR];.*\n)?", "", _remove_blank_lines(text))
    content = _PIR_WITHOUT_DESCRIPTION.sub("\\1\n", content)
    with _convert_errors("PIR"):
        entries = list(SeqIO.parse(io.StringIO(content), "pir"))
        rows = [Record("".join(entry.id.split()[:1]), str(entry.seq)) for entry in entries]
    record_set = RecordSet(rows, "PIR")
    is_target = [entry.description.startswith("sequence:") for entry in entries]
    if any(is_target) and any(entry.description.startswith("structure") for entry in entries):
        record_set.is_aligned = True
        record_set.select_query(is_target.index(True))
    return record_set


def parse_msf(text: str) -> RecordSet | None:
    """Parses GCG's MSF."""
    sample = text[:10_000]
    if sample.lstrip().startswith(">") or not (header := _MSF_HEADER.search(sample)):
        return None
    _check_quadratic_row_count(text.count("Name:"), "MSF")

    from Bio import Align

    names, _, blocks = _remove_blank_lines(text[header.start() :]).partition("//\n")
    # Biopython counts only `.` and `~` as gap columns, and requires a GCG title line.
    blocks = re.sub(r"(?<=\S)[ \t].*", lambda row: row[0].replace("-", "."), blocks)
    with _convert_errors("MSF"):
        alignment = Align.read(io.StringIO(f"PileUp\n{names}//\n\n{blocks}"), "msf")
        rows = [Record(row.id, alignment[index]) for index, row in enumerate(alignment.sequences)]
    return RecordSet(rows, "MSF", is_aligned=True)


def parse_nexus(text: str) -> RecordSet | None:
    """Parses the character matrix of a NEXUS file."""
    if not text[:1000].lstrip().upper().startswith("#NEXUS"):
        return None
    for row_count in re.findall(r"(?i)ntax\s*=\s*(\d{1,9})", text):
        _check_quadratic_row_count(int(row_count), "NEXUS")

    from Bio import AlignIO

    with _convert_errors("NEXUS"):
        alignment = AlignIO.read(io.StringIO(_remove_blank_lines(text).lstrip()), "nexus")
        rows = [Record(row.name, str(row.seq)) for row in alignment]
    return RecordSet(rows, "NEXUS", is_aligned=True)


def _remove_blank_lines(text: str) -> str:
    """Also removes trailing white space, and replaces non-breaking spaces."""
    lines = map(str.rstrip, text.replace("\xa0", " ").split("\n"))
    return "\n".join(filter(None, lines)) + "\n"


def _check_quadratic_row_count(row_count: int, format_name: str) -> None:
    if row_count > MAX_QUADRATIC_ROWS:
        raise InputError(
            f"has {row_count:,} rows, and rdvp takes {MAX_QUADRATIC_ROWS:,} in {format_name}; "
            "convert it to FASTA"
        )


@contextlib.contextmanager
def _convert_errors(format_name: str) -> Iterator[None]:
    """Converts a parser's exceptions, which are of many types, and warnings to InputError."""
    from Bio import BiopythonParserWarning

    try:
        with warnings.catch_warnings(action="error", category=BiopythonParserWarning):
            yield
    except Exception as error:
        raise InputError(f"is not valid {format_name} ({format_one_line(error, 120)})") from error
