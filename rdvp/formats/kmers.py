"""Reads and writes a k-mer model as a NumPy archive.

The array names below are the file format. They do not follow the fields of `KmerModel`.

    format_version     ()                                  integer
    alphabet           ()                                  text
    profile_alphabet   ()                                  text
    kmers              (kmers,)                            text
    segment_letters    (segments,)                         text
    segment_limits     (segments,)                         integer
    scores             (terms,)                            nats
    mixing             (window, profile letters, letters)  `emission_weights`
    posterior_share    ()                                  `posterior_weight`
"""

from pathlib import Path
from typing import Final

import numpy as np

from rdvp.core import files
from rdvp.core.errors import InputError, add_error_context
from rdvp.core.kmers import KmerModel, Terms
from rdvp.formats import archives

FORMAT_VERSION: Final = 1
_SCORE_RANGE: Final = (-60, 60)
"""In nats. Larger scores overflow the CRF's float32 sums."""
_MAX_SPAN: Final = 64
"""In residues, of a term and of the emission window."""


def write_model(path: Path, model: KmerModel) -> None:
    """Writes `model` to `path` atomically."""
    terms = model.terms
    with files.write_atomically(path) as temporary_path, temporary_path.open("wb") as file:
        np.savez_compressed(
            file,
            allow_pickle=False,
            format_version=FORMAT_VERSION,
            alphabet=terms.alphabet,
            profile_alphabet=model.profile_alphabet,
            kmers=np.array(terms.kmers, str),
            segment_letters=np.array([letters for letters, _ in terms.segments], str),
            segment_limits=np.array([limit for _, limit in terms.segments], np.int32),
            scores=model.scores,
            mixing=model.emission_weights,
            posterior_share=model.posterior_weight,
        )


def read_model(path: files.PathLike) -> KmerModel:
    """Reads and validates a k-mer model. Raises InputError that names `path`."""
    with add_error_context(path):
        arrays = archives.read_archive(Path(path))
        (alphabet,) = _get_strings(arrays, "alphabet", rank=0)
        (profile_alphabet,) = _get_strings(arrays, "profile_alphabet", rank=0)
        if archives.get_float_array(arrays, "format_version", ()) > FORMAT_VERSION:
            raise InputError("was written by a newer rdvp; upgrade to read it")

        letters = _get_strings(arrays, "segment_letters", rank=1)
        limits = archives.get_float_array(arrays, "segment_limits", (len(letters),), 1, _MAX_SPAN)
        segments = tuple(zip(letters, map(int, limits), strict=True))
        terms = Terms(alphabet, tuple(_get_strings(arrays, "kmers", rank=1)), segments)
        if terms.max_span > _MAX_SPAN:
            raise InputError(f"a term spans {terms.max_span} residues; the limit is {_MAX_SPAN}")

        shape = (-1, len(profile_alphabet), len(alphabet))
        emission_weights = archives.get_float_array(arrays, "mixing", shape, *_SCORE_RANGE)
        window = len(emission_weights)
        if window % 2 == 0 or window > _MAX_SPAN:
            raise InputError(f"the window must be odd and under {_MAX_SPAN}, got {window}")

        scores = archives.get_float_array(arrays, "scores", (len(terms),), *_SCORE_RANGE)
        posterior_weight = float(archives.get_float_array(arrays, "posterior_share", (), 0, 1))
        return KmerModel(terms, scores, profile_alphabet, emission_weights, posterior_weight)


def _get_strings(arrays: archives.Arrays, name: str, rank: int) -> list[str]:
    array = arrays.get(name)
    if array is None or array.dtype.kind != "U" or array.ndim != rank:
        raise InputError(f"is not a k-mer model: it lacks the text array {name!r}")
    return array.ravel().tolist()
