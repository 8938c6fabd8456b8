"""Reads other predictors' inputs: Boltz YAML, AlphaFold 3 JSON, CSV and typed FASTA headers.

Each parser returns None if the text is not in its format.
"""

import json
import os
import re
from pathlib import Path
from typing import Any, Final

from rdvp.core import limits
from rdvp.core.errors import InputError, add_error_context, format_one_line
from rdvp.formats import records, sequences, tables, text
from rdvp.formats.records import Record, RecordSet

MAX_YAML_LENGTH: Final = 2**20

_SAMPLE_LENGTH: Final = 10_000
_SEQUENCE_COLUMNS: Final = ("sequence", "seq", "proteinsequence", "aminoacidsequence")
_NAME_COLUMNS: Final = ("id", "name", "entry", "accession", "protein", "proteinid", "proteinname")
_BOLTZ_MSA_COLUMNS: Final = {"key", "sequence"}
_PROTEIN_KEYS: Final = ("protein", "proteinChain")
_UNUSED_JOB_KEYS: Final = ("constraints", "templates", "bondedAtomPairs")
_UNUSED_PROTEIN_KEYS: Final = ("templates", "modifications", "glycans", "pairedMsa", "cyclic")
# Boltz writes `>A|smiles`, and Chai `>ligand|name=x`.
_TYPED_HEADER: Final = re.compile(
    r"(?i)(?P<chai>protein|dna|rna|ligand|glycan)\|.*"
    r"|[^|]+\|(?P<boltz>protein|dna|rna|smiles|ccd)(?:\|(?P<msa>.*))?"
)


def is_job_text(content: str) -> bool:
    """Returns whether `content` is in a format of `parse_table` or `parse_jobs`."""
    return _is_json_job(content) or _is_yaml_job(content) or bool(_find_table_header(content))


def remove_non_protein_records(record_set: RecordSet) -> None:
    """Removes the records whose Boltz or Chai header declares a ligand or a nucleic acid."""
    proteins = []
    for record in record_set.records:
        header = _TYPED_HEADER.fullmatch(record.name) if "|" in record.name else None
        molecule_type = (header["boltz"] or header["chai"]).lower() if header else "protein"
        if molecule_type in ("smiles", "ccd", "ligand", "glycan"):
            record_set.warnings.append(f"left out record {record.name}, which is a ligand")
        elif molecule_type != "protein" and not record.letters.upper().strip("ACGTUN"):
            record_set.warnings.append(f"left out record {record.name}, which is a nucleic acid")
        else:
            proteins.append(record)
            if header and header["msa"] not in (None, "", "empty"):
                record_set.warnings.append(
                    f"the alignment {header['msa']} in a header is not read; give it as the input"
                )
    record_set.records = proteins


def parse_table(content: str) -> RecordSet | None:
    """Parses a table with a `sequence` column: a ColabFold batch or a Boltz alignment."""
    if not (header := _find_table_header(content)):
        return None
    columns = set(tables.normalise_column_names(header.cells)) - {""}
    sequence_column = next(name for name in _SEQUENCE_COLUMNS if name in columns)
    name_column = next((name for name in _NAME_COLUMNS if name in columns), "name")
    is_alignment = columns == _BOLTZ_MSA_COLUMNS
    record_set = RecordSet([], "table", is_aligned=is_alignment, has_insertions=is_alignment)
    for line_number, cells in tables.parse_named_cells(content, header, limits.MAX_ROWS).items():
        name = cells.get(name_column) or f"line_{line_number}"
        letters = records.clean_letters(cells.get(sequence_column, ""))
        record_set.records.append(Record(name, letters))
    for column in sorted({"a3mpath", "templatepath"} & columns):
        record_set.warnings.append(f"the files in the column {column} are not read")
    return record_set


def _find_table_header(content: str) -> tables.Row | None:
    sample = content[:_SAMPLE_LENGTH]
    is_other_format = re.search(r"(?im)^[ \t]*(>|# STOCKHOLM|CLUSTAL)", sample)
    return None if is_other_format else tables.find_header(sample, _is_table_header)


def _is_table_header(cells: list[str]) -> bool:
    columns = set(tables.normalise_column_names(cells)) - {""}
    has_names = len(columns) == 1 or not columns.isdisjoint((*_NAME_COLUMNS, "key"))
    is_title = any(cell.endswith(":") for cell in cells)
    return has_names and not is_title and not columns.isdisjoint(_SEQUENCE_COLUMNS)


def parse_jobs(content: str, directory: Path) -> list[RecordSet] | None:
    """Parses Boltz YAML or AlphaFold 3 JSON, into one record set for each job.

    Alignment files that a job names are resolved relative to `directory`.
    """
    if _is_json_job(content):
        format_name, document = "AlphaFold 3 JSON", _load_json(content)
    elif _is_yaml_job(content):
        format_name, document = "Boltz YAML", _load_yaml(content)
    else:
        return None
    jobs = document if isinstance(document, list) else [document]
    record_sets = []
    for number, job in enumerate(jobs, 1):
        with add_error_context(format_name if len(jobs) == 1 else f"{format_name}, job {number}"):
            record_sets.append(_parse_job(job, format_name, directory))
    return record_sets


def _is_json_job(content: str) -> bool:
    sample = content[:_SAMPLE_LENGTH]
    is_json = sample.lstrip().startswith(("{", "["))
    return '"sequences"' in (content if is_json else sample.partition(">")[0])


def _is_yaml_job(content: str) -> bool:
    return re.search(r"(?m)^ *sequences *:", content[:_SAMPLE_LENGTH]) is not None


def _load_json(content: str) -> Any:
    try:
        return json.loads(content)
    except (ValueError, RecursionError) as error:
        raise InputError(f"is not valid JSON ({format_one_line(error)})") from error


def _load_yaml(content: str) -> Any:
    import yaml

    if len(content) > MAX_YAML_LENGTH:
        raise InputError(f"is larger than the limit of {MAX_YAML_LENGTH >> 20} MiB for YAML")
    try:
        # BaseLoader constructs only strings, lists and dictionaries.
        return yaml.load(content, yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        raise InputError(f"is not valid YAML ({format_one_line(error)})") from error


def _parse_job(job: Any, format_name: str, directory: Path) -> RecordSet:
    entities = job.get("sequences") if isinstance(job, dict) else None
    if not isinstance(entities, list) or not all(isinstance(entity, dict) for entity in entities):
        raise InputError("'sequences' must be a list of molecules")
    molecules = [(key, fields) for entity in entities for key, fields in entity.items()]
    proteins = [fields for key, fields in molecules if key in _PROTEIN_KEYS]
    if not proteins or not all(_get_string(fields, "sequence") for fields in proteins):
        raise InputError("expected a 'protein' with a 'sequence'")
    distinct_letters = {
        records.clean_letters(fields["sequence"]).rstrip("*") for fields in proteins
    }
    if len(distinct_letters) > 1:
        raise InputError(
            f"is a complex of {len(distinct_letters)} proteins; rdvp folds single chains"
        )
    name, letters = " ".join(_get_string(job, "name").split()), distinct_letters.pop()
    record_set = _read_alignment(proteins[0], directory) or RecordSet([Record(name, letters)], "")
    if record_set.is_aligned:
        if sequences.remove_gaps(record_set.records[0].letters).upper() != letters.upper():
            raise InputError("the first row of the alignment differs from the protein's 'sequence'")
    record_set.format_name, record_set.name = format_name, name

    unused = [f"the {key!r} entry" for key, _ in molecules if key not in _PROTEIN_KEYS]
    unused += [repr(key) for key in _UNUSED_JOB_KEYS if job.get(key)]
    unused += [repr(key) for key in _UNUSED_PROTEIN_KEYS if proteins[0].get(key)]
    if unused:
        record_set.warnings.append(f"left out {', '.join(dict.fromkeys(unused))}")
    if len(proteins) > 1 or _has_copies(proteins[0]):
        record_set.warnings.append("requests several copies; rdvp predicts one copy, not a complex")
    return record_set


def _get_string(mapping: Any, key: str) -> str:
    value = mapping.get(key) if isinstance(mapping, dict) else None
    return value if isinstance(value, str) else ""


def _has_copies(protein: dict[str, Any]) -> bool:
    chain_ids = protein.get("id")
    return (isinstance(chain_ids, list) and len(chain_ids) > 1) or protein.get("count", 1) != 1


def _read_alignment(protein: dict[str, Any], directory: Path) -> RecordSet | None:
    """Returns the protein's inline or referenced alignment, or None if it has none."""
    content = _get_string(protein, "unpairedMsa")
    filename = _get_string(protein, "unpairedMsaPath") or _get_string(protein, "msa")
    if not content and filename in ("", "empty", "null", "~"):
        return None
    with add_error_context("'unpairedMsa'" if content else f"alignment {filename!r}"):
        if not content:
            # AlphaFold 3 resolves against the job's directory, and Boltz the working directory.
            path = directory / filename
            content = text.read_text(path if os.path.exists(path) else Path(filename))
        record_set = parse_table(content) or records.parse_records(content, aligned=True)
        if not record_set.records:
            raise InputError("holds no sequence")
    record_set.is_aligned = record_set.has_insertions = True
    return record_set
