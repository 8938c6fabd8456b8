"""The stored forms of secondary-structure and k-mer models.

Release 0.1.0 wrote `fixtures/secondary_v1`: a model with random weights, and its prediction for
random inputs. Those files must never be regenerated.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from rdvp.core.errors import InputError
from rdvp.core.kmers import Terms
from rdvp.formats import kmers
from rdvp.secondary import inputs, prediction
from rdvp.secondary.model import SecondaryModel

FIXTURE = Path(__file__).parent / "fixtures/secondary_v1"
MODEL_DIRECTORY = FIXTURE / "model"


def test_version_1_model_reproduces_its_prediction():
    stored = np.load(FIXTURE / "prediction.npz")
    esm_arrays = (stored[name] for name in ("embedding", "maps", "contact_logit"))
    protein = inputs.SecondaryInputs(
        str(stored["sequence"]), stored["profile"], inputs.compute_esm_features(*esm_arrays)
    )
    model = SecondaryModel.load(MODEL_DIRECTORY)
    (actual,) = prediction.predict_from_inputs([model], {model.config.esm: [protein]})
    assert actual.str2 == stored["str2"]
    np.testing.assert_allclose(actual.probabilities, stored["probabilities"], atol=1e-4)
    np.testing.assert_allclose(actual.accessibility, stored["accessibility"], atol=1e-4)


def test_saved_model_has_the_version_1_keys(tmp_path):
    SecondaryModel.load(MODEL_DIRECTORY).save(tmp_path / "model")

    def read_contents(directory):
        config = json.loads((directory / "config.json").read_text())["profiles"]
        metadata = json.loads((directory / "weights/state/_METADATA").read_text())
        arrays = {name: array.tolist() for name, array in np.load(directory / "either.npz").items()}
        return config, set(metadata["tree_metadata"]), arrays

    assert read_contents(tmp_path / "model") == read_contents(MODEL_DIRECTORY)


def test_version_1_kmer_model_loads():
    model = kmers.read_model(MODEL_DIRECTORY / "either.npz")
    assert model.terms == Terms("ABCEGHMPQSTYZ", ("H", "HH", "HHC", "CT"), (("GH", 3),))
    assert model.emission_weights.shape == (3, 13, 13) and model.posterior_weight == 0.75


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format_version": 2}, "newer rdvp"),
        ({"kmers": ["H", "HH", "HHC", "CX"]}, "made of ABC"),
        ({"scores": 6 * [0] + [np.nan]}, "scores"),
        ({"kmers": np.array([None, "H"])}, "NumPy archive"),
        ({"alphabet": 3}, "not a k-mer model"),
        ({"mixing": np.zeros((2, 13, 13))}, "window must be odd"),
    ],
)
def test_invalid_kmer_model_is_rejected(tmp_path, change, message):
    np.savez(tmp_path / "model.npz", **dict(np.load(MODEL_DIRECTORY / "either.npz")) | change)
    with pytest.raises(InputError, match=f"model.npz: .*{message}"):
        kmers.read_model(tmp_path / "model.npz")


@pytest.mark.parametrize(
    "change", [{"width": "3"}, {"width": 4}, {"kernels": [1, -3]}, {"folds": 1}, {"dropout": None}]
)
def test_invalid_config_is_rejected(tmp_path, change):
    directory = shutil.copytree(MODEL_DIRECTORY, tmp_path / "edited")
    content = json.loads((directory / "config.json").read_text())
    content["profiles"] |= change
    (directory / "config.json").write_text(json.dumps(content))
    with pytest.raises(InputError, match="edited"):
        SecondaryModel.load(directory)
