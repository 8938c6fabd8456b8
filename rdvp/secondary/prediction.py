"""Predicts decoded secondary structure from network inputs or from another predictor's profiles."""

from collections.abc import Mapping, Sequence

import numpy as np

from rdvp.core.alphabets import STR2
from rdvp.core.errors import InputError
from rdvp.core.kmers import KmerModel
from rdvp.core.secondary import Profile, Secondary
from rdvp.secondary import chains, decoding
from rdvp.secondary.inputs import SecondaryInputs
from rdvp.secondary.model import SecondaryModel


def predict_from_inputs(
    models: Sequence[SecondaryModel], inputs_by_esm: Mapping[str, Sequence[SecondaryInputs]]
) -> list[Secondary]:
    """Averages the marginals of `models` and decodes them.

    `inputs_by_esm` holds the same proteins under the `config.esm` of each model.
    """
    profiles_by_model, marginals_by_model = [], []
    for model in models:
        proteins = inputs_by_esm[model.config.esm]
        profiles = model.predict_profiles(proteins)
        profiles_by_model.append(profiles)
        marginals_by_model.append(model.compute_marginals(proteins, profiles))
    marginals = [np.mean(values, 0) for values in zip(*marginals_by_model, strict=True)]
    strings = decoding.decode_posteriors(marginals)

    predictions = []
    for index, protein in enumerate(proteins):
        outputs = [profiles[index] for profiles in profiles_by_model]
        accessibility = np.mean([output.accessibility for output in outputs], 0)
        profile = Profile(protein.sequence, STR2, outputs[0].str2) if len(models) == 1 else None
        predictions.append(
            Secondary(protein.sequence, strings[index], marginals[index], accessibility, profile)
        )
    return predictions


def predict_from_profiles(model: KmerModel, profiles: Sequence[Profile]) -> list[Secondary]:
    """Decodes external profiles. `model` must read their alphabet and emit STR2."""
    marginals = chains.compute_marginals(model, [profile.probabilities for profile in profiles])
    if not all(np.isfinite(marginal).all() for marginal in marginals):
        raise InputError("the k-mer model's scores are too extreme: they overflow float32")
    strings = decoding.decode_posteriors(marginals)
    return [
        Secondary(profile.sequence, string, marginal, np.full(len(string), np.nan), profile)
        for profile, string, marginal in zip(profiles, strings, marginals, strict=True)
    ]
