"""`rdvp.fit_kmers`: a k-mer model for a user's own predictor."""

import logging
from pathlib import Path
from typing import Final

from rdvp.core import alphabets
from rdvp.core.errors import InputError, add_error_context
from rdvp.core.files import PathLike
from rdvp.core.kmers import KmerModel, Terms
from rdvp.core.secondary import Profile
from rdvp.formats import profiles as profile_format
from rdvp.formats import structures, text
from rdvp.secondary import labels

_MAX_K: Final = {"likelihood": 12, "log_odds": 5}
METHODS: Final = tuple(_MAX_K)
"""The values of `fit_kmers`' parameter `method`."""
_MIN_RESIDUES: Final = 500

_log = logging.getLogger(__name__)


def _read_examples(
    profile_directory: Path, native_directory: Path
) -> tuple[list[Profile], list[str]]:
    """Returns the profiles, and the STR2 labels of the structures with the same stems."""
    for directory in (profile_directory, native_directory):
        if not directory.is_dir():
            raise InputError(f"{directory}: is not a directory")
    native_paths = text.index_files_by_stem(native_directory, structures.EXTENSIONS)
    # PSIPRED's .horiz files have no probabilities.
    extensions = tuple(suffix for suffix in profile_format.EXTENSIONS if suffix != ".horiz")
    profiles, strings = [], []
    for stem, path in text.index_files_by_stem(profile_directory, extensions).items():
        with add_error_context(path):
            profile = profile_format.parse_profile(text.read_text(path))
            profiles.append(profile)
            if profile.alphabet != profiles[0].alphabet:
                raise InputError(
                    f"has the letters {profile.alphabet}, "
                    f"but the profiles before it have {profiles[0].alphabet}"
                )
            if stem not in native_paths:
                raise InputError(f"has no PDB or mmCIF file of the same name in {native_directory}")
        strings.append(labels.str2(structures.read_backbone(native_paths[stem], profile.sequence)))
    residue_count = len("".join(strings).replace(alphabets.UNKNOWN, ""))
    if residue_count < _MIN_RESIDUES:
        raise InputError(
            f"{profile_directory}: holds profiles of {residue_count} resolved residues; "
            f"a fit needs {_MIN_RESIDUES} or more"
        )
    return profiles, strings


def fit_kmers(
    profiles: PathLike, natives: PathLike | None = None, method: str = "likelihood", k: int = 0
) -> KmerModel:
    """Fits a k-mer model to a directory of profiles and their native structures.

    `natives` holds PDB or mmCIF files with the profiles' stems, and defaults to `profiles`. The
    predictor should not have been trained on these proteins. `k` defaults to the shipped models'
    for the method `likelihood`, and to the paper's 4 for `log_odds`.
    """
    if method not in METHODS:
        raise InputError(f"method must be one of {', '.join(METHODS)}, got {method!r}")
    if not 0 <= k <= _MAX_K[method]:
        raise InputError(f"k must be from 1 to {_MAX_K[method]} for {method}, got {k}")
    directories = (Path(path).expanduser() for path in (profiles, natives or profiles))
    examples, strings = _read_examples(*directories)

    # These load JAX, which an input error should not wait for.
    from rdvp.secondary import chains, likelihood, log_odds

    probabilities = [profile.probabilities for profile in examples]
    alphabet = examples[0].alphabet
    codes = [alphabets.encode_string(string) for string in strings]
    if method == "likelihood":
        config = likelihood.KmerConfig(k=k or likelihood.KmerConfig.k)
        model = likelihood.fit_str2_model(probabilities, strings, alphabet, config)
    else:
        *_, (model, _) = log_odds.iterate_fit(
            probabilities, codes, alphabets.STR2, k or 4, profile_alphabet=alphabet
        )
    neutral_model = KmerModel.create_neutral(Terms.complete(alphabets.STR2, 1), alphabet)
    _log.info(
        "Probability per residue of the fitted strings: %.3f before, %.3f after",
        chains.compute_probability_per_residue(neutral_model, probabilities, codes),
        chains.compute_probability_per_residue(model, probabilities, codes),
    )
    return model
