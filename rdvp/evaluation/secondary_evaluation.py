"""Scores a checkpoint's secondary structure, as the `Predictor` of `rdvp secondary` gives it."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Final, NamedTuple

import numpy as np
from jaxtyping import Float

from rdvp.core import alphabets, residues
from rdvp.core.alphabets import DSSP8, STATE3, STR2, UNKNOWN
from rdvp.core.errors import InputError, add_error_context
from rdvp.core.records import Alignment
from rdvp.core.secondary import Secondary
from rdvp.data.protein import Entry
from rdvp.evaluation import tables
from rdvp.formats import tables as table_format
from rdvp.formats import text
from rdvp.metrics import secondary_structure
from rdvp.network.checkpoint_directory import Checkpoint
from rdvp.pipeline.predictor import Predictor
from rdvp.secondary import chains, decoding, labels

_MAX_TABLE_ROWS: Final = 100_000
_STRING_COLUMNS: Final = {"sov": "SOV", "q3": "Q3", "q8": "Q8", "q13": "Q13"}
_STATISTIC_COLUMNS: Final = {
    "probability": "Probability",
    "state3_confidence": "Top state: mean probability",
    "state3_accuracy": "Top state: accuracy",
    "accessibility_correlation": "Accessibility: r",
}


class Example(NamedTuple):
    """A protein's input and its true labels."""

    alignment: Alignment
    labels: str
    alphabet: str
    """Of `labels`: STR2 or DSSP8."""
    accessibility: Float[np.ndarray, " residues"] | None = None


class ScoreRow(NamedTuple):
    """The scores of one checkpoint, type of input and decoder."""

    checkpoint: str
    input_type: str
    decoder: str
    string_scores: tables.Means
    """SOV, Q3, Q8 and Q13 as fractions, weighted by the number of resolved residues."""
    statistics: dict[str, float]
    """Pooled over residues; see `_STATISTIC_COLUMNS`."""


def load_examples(entries: Iterable[Entry]) -> list[Example]:
    """Labels a data set's proteins. Those with no resolved residue are omitted."""
    examples = []
    for entry in entries:
        protein = entry.load()
        str2 = labels.str2(protein.native)
        if str2.strip(UNKNOWN):
            alignment = protein.alignment or Alignment.from_sequence(protein.sequence)
            examples.append(Example(alignment, str2, STR2, protein.accessibility))
    return examples


def read_table_examples(path: Path) -> list[Example]:
    """Reads a table with the columns `sequence` and `dssp8`."""

    def is_header(cells: list[str]) -> bool:
        return {"sequence", "dssp8"} <= set(table_format.normalise_column_names(cells))

    examples = []
    with add_error_context(path):
        content = text.read_text(path)
        header = table_format.find_header(content, is_header)
        rows = table_format.parse_named_cells(content, header, _MAX_TABLE_ROWS) if header else {}
        if not rows:
            raise InputError("has no rows under the columns sequence and dssp8")
        for line_number, row in rows.items():
            sequence, dssp8 = row.get("sequence", "").upper(), row.get("dssp8", "").upper()
            with add_error_context(f"line {line_number}"):
                if not (sequence.isascii() and sequence.isalpha()):
                    raise InputError("has no sequence of one-letter amino-acid codes")
                if len(sequence) != len(dssp8):
                    raise InputError(f"has {len(sequence)} residues but {len(dssp8)} DSSP states")
                if not (alphabets.encode_string(dssp8, DSSP8) >= 0).any():
                    raise InputError("has no known DSSP state")
                alignment = Alignment.from_sequence(residues.standardise_sequence(sequence))
            examples.append(Example(alignment, dssp8, DSSP8))
    return examples


def evaluate_checkpoint(checkpoint: Checkpoint, examples: Sequence[Example]) -> Iterator[ScoreRow]:
    """Scores all `examples` from their sequence alone, then those with homologues with them."""
    predictor = Predictor([checkpoint])
    examples_by_input = {
        "sequence": [
            example._replace(alignment=Alignment.from_sequence(example.alignment.sequence))
            for example in examples
        ],
        "alignment": [example for example in examples if example.alignment.has_homologues],
    }
    for input_type, subset in examples_by_input.items():
        if not subset:
            continue
        predictions = predictor.predict_secondary([example.alignment for example in subset])
        profiles = [result.profile.probabilities for result in predictions if result.profile]
        profile_statistics = {}
        statistics = _measure_residues(predictions, subset)
        if subset[0].alphabet == STR2:
            codes = [alphabets.encode_string(example.labels) for example in subset]
            model = checkpoint.secondary_model
            kmer_model = model.kmer_models[model.config.select_track(input_type == "alignment")]
            profile_statistics["probability"] = _compute_profile_probability(profiles, codes)
            statistics["probability"] = chains.compute_probability_per_residue(
                kmer_model, profiles, codes
            )
        profile_scores = _score_strings(decoding.decode_argmax(profiles), subset)
        scores = _score_strings([result.str2 for result in predictions], subset)
        key = str(checkpoint.name), input_type
        yield ScoreRow(*key, "profile only", profile_scores, profile_statistics)
        yield ScoreRow(*key, "default", scores, statistics)


def format_rows(title: str, rows: Iterable[ScoreRow]) -> str:
    """Returns a Markdown table, with the string scores in percent."""
    header = ["Model", "Input", "Decoder", "Proteins"]
    header += [*_STRING_COLUMNS.values(), *_STATISTIC_COLUMNS.values()]
    lines = []
    for row in rows:
        cells = [row.checkpoint, row.input_type, row.decoder, row.string_scores["q3"]["count"]]
        cells += [tables.format_cell(row.string_scores, name) for name in _STRING_COLUMNS]
        for name in _STATISTIC_COLUMNS:
            cells.append(f"{row.statistics[name]:.3f}" if name in row.statistics else "")
        lines.append(cells)
    return tables.format_table(title, header, lines)


def _score_strings(strings: Sequence[str], examples: Sequence[Example]) -> tables.Means:
    rows = []
    for string, example in zip(strings, examples, strict=True):
        scores = secondary_structure.compute_string_scores(
            string, example.labels, len(example.alphabet)
        )
        rows.append({"length": len(example.labels) - example.labels.count(UNKNOWN), **scores})
    return tables.compute_means(rows, "length")


def _compute_profile_probability(profiles: chains.Profiles, codes: chains.Strings) -> float:
    """Returns the geometric mean of the true letters' probabilities."""
    letters = np.concatenate(codes)
    probabilities = np.concatenate(profiles)[letters >= 0, letters[letters >= 0]]
    return float(np.exp(np.log(probabilities).mean()))


def _measure_residues(
    predictions: Sequence[Secondary], examples: Sequence[Example]
) -> dict[str, float]:
    """Returns the calibration of the most probable of three states, and of the accessibility."""
    true_states = alphabets.to_state3("".join(example.labels for example in examples))
    codes = alphabets.encode_string(true_states, STATE3)
    probabilities = np.concatenate([result.state3_probabilities for result in predictions])
    statistics = {
        "state3_confidence": float(probabilities.max(1)[codes >= 0].mean()),
        "state3_accuracy": float((probabilities.argmax(1) == codes)[codes >= 0].mean()),
    }
    pairs = [
        np.stack([example.accessibility, result.accessibility])
        for example, result in zip(examples, predictions, strict=True)
        if example.accessibility is not None
    ]
    values = np.concatenate([np.empty((2, 0)), *pairs], 1)
    valid_mask = np.isfinite(values).all(0)
    if valid_mask.any():
        statistics["accessibility_correlation"] = float(np.corrcoef(values[:, valid_mask])[0, 1])
    return statistics
