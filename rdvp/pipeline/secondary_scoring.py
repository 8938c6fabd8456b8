"""Scores predicted secondary structure against a native structure."""

import contextlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Int

from rdvp.core import alphabets, files
from rdvp.core.errors import InputError, add_error_context
from rdvp.core.kmers import MIN_PROBABILITY
from rdvp.core.secondary import Profile, Secondary
from rdvp.formats import kmers, profiles, secondary, text
from rdvp.metrics import secondary_structure
from rdvp.network import registry
from rdvp.pipeline import result_directory
from rdvp.pipeline.native import NativeStructure


def score_secondary_file(
    path: Path, native: NativeStructure, sequence: str | None
) -> dict[str, float]:
    """Scores a secondary-structure file. `sequence` is required if the file names no residues.

    Returns no scores if the native has no residue with all of N, CA, C and O.
    """
    with add_error_context(path):
        prediction = profiles.parse_prediction(text.read_text(path))
        length = len(prediction.sequence)
        if set(prediction.sequence) == {"X"}:
            if sequence is None or len(sequence) != length:
                raise InputError(f"names no residues; give all {length} with --sequence")
            prediction = prediction._replace(sequence=sequence)
    crf_input, profile_path = None, path.with_name(secondary.PROFILE_FILENAME)
    summary = result_directory.read_summary(path.parent) or {}
    if summary and path.name == secondary.TABLE_FILENAME and profile_path.is_file():
        with add_error_context(profile_path):
            crf_input = profiles.parse_profile(text.read_text(profile_path))
            if len(crf_input.sequence) != length:
                raise InputError(f"does not belong to the {secondary.TABLE_FILENAME} beside it")
    return _score_prediction(prediction, native, crf_input, summary)


def score_secondary(
    predicted: Secondary, native: NativeStructure, summary: Mapping[str, Any]
) -> dict[str, float]:
    """Scores a result's secondary structure, as `score_secondary_file` scores its table."""
    posterior = Profile(predicted.sequence, alphabets.STR2, predicted.probabilities)
    prediction = profiles.Prediction(predicted.sequence, predicted.str2, alphabets.STR2, posterior)
    return _score_prediction(prediction, native, predicted.profile, summary)


def _score_prediction(
    prediction: profiles.Prediction,
    native: NativeStructure,
    crf_input: Profile | None,
    summary: Mapping[str, Any],
) -> dict[str, float]:
    """`probability` requires the profile that the k-mer model read, and that model's file."""
    from rdvp.secondary import labels

    true_string = labels.str2(native.align(prediction.sequence))
    if not true_string.strip(alphabets.UNKNOWN):
        return {}
    scores = secondary_structure.compute_string_scores(
        prediction.string, true_string, len(prediction.alphabet)
    )
    true_states = alphabets.encode_string(true_string)
    if profile := prediction.profile:
        scores["marginal_probability"] = _compute_marginal_probability(profile, true_states)
    if crf_input and (kmer_path := _find_kmer_file(summary)):
        from rdvp.secondary import chains

        model = kmers.read_model(kmer_path)
        if crf_input.alphabet == model.profile_alphabet:
            scores["probability"] = chains.compute_probability_per_residue(
                model, [crf_input.probabilities], [true_states]
            )
    return scores


def _compute_marginal_probability(
    profile: Profile, true_states: Int[np.ndarray, " residues"]
) -> float:
    """Returns the geometric mean of the probabilities of the true STR2 states' classes."""
    probabilities = profile.probabilities @ alphabets.build_membership_matrix(profile.alphabet)
    known_mask = true_states >= 0
    true_probabilities = probabilities[known_mask, true_states[known_mask]]
    return float(np.exp(np.log(np.maximum(true_probabilities, MIN_PROBABILITY)).mean()))


def _find_kmer_file(summary: Mapping[str, Any]) -> Path | None:
    """Returns the k-mer model with the result's `kmer_digest`, among the known checkpoints."""
    for name in [*registry.SHIPPED_MODELS, *summary.get("model", [])]:
        candidates = [Path(name)]
        with contextlib.suppress(InputError):
            directory = registry.locate_checkpoint(name, registry.SECONDARY_DIRECTORY)
            candidates = list(directory.glob("*.npz"))
        for path in filter(Path.is_file, candidates):
            if files.compute_file_digest(path) == summary.get("kmer_digest"):
                return path
    return None
