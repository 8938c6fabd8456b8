"""The verdict and the remarks, which state how reliable a prediction is."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from typing import Any, Final

import numpy as np
from jaxtyping import Int

from rdvp.core.distances import PairRestraints
from rdvp.core.records import Model
from rdvp.folding import domains

_LIKELY_TM: Final = 0.7
_SAME_FOLD_TM: Final = 0.5
_LOW_CONFIDENCE: Final = 50
_MIN_SEGMENT_LENGTH: Final = 4
_MAX_LISTED_SEGMENTS: Final = 8
_SEARCH_HINT: Final = (
    "Homologues often help: get them with --server colabfold, which sends the sequence to a "
    "public server, or with --database."
)


@dataclasses.dataclass(frozen=True)
class PredictionContext:
    """The facts about a prediction's input and checkpoint that qualify its confidence."""

    alignment_depth: int | None = None
    """The alignment's row count. None if a restraint file was folded."""
    has_homologues: bool = False
    searched: bool = False
    """Whether a database or a server was searched for homologues."""
    calibration_parent: str = ""
    """The checkpoint from which the calibration is inherited, if it is."""
    uncalibrated_settings: Sequence[str] = ()
    """The settings for which the calibration was not fitted, such as `--head discrete`."""
    ignored_alignment: Sequence[float] | None = None
    """The Meff of an alignment that the checkpoint did not read, and the Meff that it requires."""

    @property
    def is_single_sequence(self) -> bool:
        """Whether a network predicted from a sequence without homologues."""
        return self.alignment_depth is not None and not self.has_homologues


def format_verdict(model: Model, context: PredictionContext) -> str:
    """Returns the predicted TM-score of `model` and whether to rely on its fold."""
    tm_score = None if model.predicted_tm is None else round(model.predicted_tm, 2)
    is_unreliable = tm_score is None or tm_score < _SAME_FOLD_TM
    sentences = [_format_estimate(tm_score, context)]
    if is_unreliable and context.is_single_sequence and not context.searched:
        sentences.append(_SEARCH_HINT)
    return " ".join(sentences)


def list_remarks(
    restraints: PairRestraints, models: Sequence[Model], context: PredictionContext
) -> list[str]:
    """Returns remarks on the domains, low-confidence segments, model clusters and alignment."""
    return [
        *_describe_domains(restraints),
        *_describe_low_confidence(models, restraints.first_residue_number),
        *_describe_clusters(models),
        *_describe_alignment(context),
    ]


def summarise_domains(restraints: PairRestraints) -> list[dict[str, Any]]:
    """Returns the `domains` of summary.json, with residues in the protein's numbering."""
    return [
        {
            "residues": _find_segments(indices + restraints.first_residue_number),
            "predicted_tm": None,
        }
        for indices in domains.find_domains(restraints.contact).members
    ]


def format_domains(domain_summaries: Sequence[Mapping[str, Any]]) -> str:
    """Returns the result of `summarise_domains` as a table cell, such as `1-90; 91-200`."""
    return "; ".join(
        ", ".join(f"{first}-{last}" for first, last in domain["residues"])
        for domain in domain_summaries
    )


def _format_estimate(tm_score: float | None, context: PredictionContext) -> str:
    if tm_score is None:
        source = "these restraints" if context.alignment_depth is None else "this checkpoint"
        return f"There is no accuracy estimate for {source}: treat the model as a guess."
    caveats = []
    if context.calibration_parent:
        caveats.append(f"is inherited from {context.calibration_parent}")
    if context.uncalibrated_settings:
        caveats.append(f"was not fitted for {' or '.join(context.uncalibrated_settings)}")
    estimate = f"Predicted TM-score {tm_score:.2f}"
    if caveats:
        estimate += f", a rough figure: the calibration {' and '.join(caveats)}"
    if tm_score < _SAME_FOLD_TM:
        return f"{estimate}. This model is a guess: do not rely on its fold."
    if caveats:
        return f"{estimate}. The fold may be right."
    if tm_score < _LIKELY_TM:
        return f"{estimate}. The fold is probably right; trust the residues of high confidence."
    return f"{estimate}. The fold is very likely right."


def _describe_domains(restraints: PairRestraints) -> list[str]:
    partition = domains.find_domains(restraints.contact)
    labels = [
        _format_segments(_find_segments(indices + restraints.first_residue_number))
        for indices in partition.members
    ]
    if len(labels) == 1:
        return ["The predicted contacts show no division into domains."]
    remarks = [f"The predicted contacts show {len(labels)} domains: residues {'; '.join(labels)}."]
    pairs = [f"{labels[first]} against {labels[second]}" for first, second in partition.placed]
    if pairs:
        remarks.append(f"Probable contacts fix the placing of {'; and of '.join(pairs)}.")
    if len(pairs) < math.comb(len(labels), 2):
        subject = "any other two domains" if pairs else "the domains"
        remarks.append(f"How {subject} lie against each other is not known from direct contacts.")
    return remarks


def _describe_low_confidence(models: Sequence[Model], first_residue_number: int) -> list[str]:
    if not models or models[0].predicted_tm is None:
        return []
    low_mask = models[0].confidence < _LOW_CONFIDENCE
    segments = _find_segments(np.flatnonzero(low_mask) + first_residue_number, _MIN_SEGMENT_LENGTH)
    if low_mask.all() or not segments:
        return []
    return [
        f"Residues {_format_segments(segments)} have low confidence. Tags, linkers and disordered "
        "ends look like this, but so does a part that was not solved: do not interpret their shape."
    ]


def _describe_clusters(models: Sequence[Model]) -> list[str]:
    if len(models) < 2:
        return []
    other_cluster_count = sum(model.cluster != models[0].cluster for model in models)
    if other_cluster_count:
        return [
            f"The fold differs from the first model's in {other_cluster_count} of the "
            f"{len(models)} models, though all were folded from the same restraints."
        ]
    return [
        f"The {len(models)} models come from one set of restraints, so their agreement is no "
        "evidence that the fold is right."
    ]


def _describe_alignment(context: PredictionContext) -> list[str]:
    if context.ignored_alignment:
        meff, min_meff = context.ignored_alignment
        rounded_meff = math.floor(10 * meff) / 10  # Rounding up could reach min_meff.
        return [
            "The distances were predicted without the alignment: its Meff (the number of "
            f"effectively different sequences) is {rounded_meff:g}, and this checkpoint "
            f"requires {min_meff:g}."
        ]
    if not context.is_single_sequence:
        return []
    if context.searched:
        return ["The search found no homologues."]
    return ["No homologues were given. An alignment of them often does better."]


def _find_segments(numbers: Int[np.ndarray, " residues"], min_length: int = 1) -> list[list[int]]:
    """Returns `[first, last]` of each run of at least `min_length` consecutive `numbers`."""
    runs = np.split(numbers, np.flatnonzero(np.diff(numbers) > 1) + 1)
    return [[int(run[0]), int(run[-1])] for run in runs if len(run) >= min_length]


def _format_segments(segments: Sequence[Sequence[int]]) -> str:
    listed = ", ".join(f"{first}–{last}" for first, last in segments[:_MAX_LISTED_SEGMENTS])
    return f"{listed} and others" if len(segments) > _MAX_LISTED_SEGMENTS else listed
