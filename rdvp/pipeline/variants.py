"""Recognises a batch of variants of one protein, and scores them with ESM-2."""

import contextlib
import json
import logging
from collections.abc import Mapping, Sequence
from typing import Any, Final

from rdvp.core import files
from rdvp.core.errors import RdvpError
from rdvp.core.version import VERSION
from rdvp.pipeline.provenance import identify_esm

_MAX_MUTATED_FRACTION: Final = 0.2

_log = logging.getLogger(__name__)


def describe_variants(
    sequences: Mapping[str, str], esm_name: str | None, first_residue_number: int = 1
) -> dict[str, dict[str, Any]]:
    """Returns `mutations` and `esm_llr` of the first sequence and its variants, by name.

    A variant has the first's length, and differs from it at up to a fifth of the positions.
    The result is empty if there is no variant, and lacks `esm_llr` without an `esm_name`.
    """
    reference = next(iter(sequences.values()))
    max_mutation_count = max(1, _MAX_MUTATED_FRACTION * len(reference))
    columns: dict[str, dict[str, Any]] = {}
    for name, sequence in sequences.items():
        if len(sequence) == len(reference):
            pairs = enumerate(zip(reference, sequence, strict=True), first_residue_number)
            mutations = [f"{old}{number}{new}" for number, (old, new) in pairs if old != new]
            if len(mutations) <= max_mutation_count:
                columns[name] = {"mutations": " ".join(mutations)}
    if not any(row["mutations"] for row in columns.values()):
        return {}
    if esm_name is None:
        _log.info("The batch holds variants of its first protein; esm_llr needs a model with ESM-2")
        return columns
    _log.info("The batch holds variants of its first protein: rank by esm_llr, not predicted_tm")
    ratios = _get_log_likelihood_ratios(reference, [sequences[name] for name in columns], esm_name)
    for row, ratio in zip(columns.values(), ratios, strict=True):
        row["esm_llr"] = ratio
    return columns


def _get_log_likelihood_ratios(
    reference: str, variants: Sequence[str], esm_name: str
) -> list[float]:
    """Caches them, so that a finished batch and the other parts of one do not load ESM-2."""
    key = json.dumps([VERSION, identify_esm(esm_name), reference, variants])
    cache_path = None
    with contextlib.suppress(RdvpError, OSError, ValueError):
        cache_path = files.get_cache_directory() / "variants" / files.compute_digest(key.encode())
        return json.loads(cache_path.read_bytes())
    from rdvp.features import esm_variants  # It loads JAX.

    scores = esm_variants.score_variants(reference, variants, esm_name)
    ratios = [round(float(score), 2) for score in scores]
    if cache_path:
        files.write_text(cache_path, json.dumps(ratios))
    return ratios
