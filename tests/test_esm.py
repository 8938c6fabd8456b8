"""The ESM-2 port, on the 8M model."""

import errno
import os
import shutil

import huggingface_hub
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import special

from rdvp.core.errors import InputError, RdvpError
from rdvp.core.evidence import Evidence
from rdvp.core.records import Alignment
from rdvp.data import packed_dataset
from rdvp.data.esm_cache import EsmCache
from rdvp.features import esm_hub, esm_model, esm_variants
from rdvp.features.esm import EsmEncoder
from rdvp.pipeline.featurising import Featuriser
from tests.builders import UBIQUITIN

SMALL = "facebook/esm2_t6_8M_UR50D"


@pytest.fixture(scope="module")
def encoder():
    try:
        return EsmEncoder(SMALL, jnp.float32)
    except RdvpError as error:
        pytest.skip(str(error))


def compute_attention(activations):
    logits = activations.queries @ activations.keys.swapaxes(1, 2)
    return np.exp(logits - activations.log_normalisers[..., None])


def test_all_outputs_agree_with_transformers(encoder):
    """Runs where PyTorch and transformers are installed; see BUILD.md."""
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    model = transformers.EsmForMaskedLM.from_pretrained(SMALL, attn_implementation="eager").eval()
    tokens = transformers.AutoTokenizer.from_pretrained(SMALL)(UBIQUITIN, return_tensors="pt")
    with torch.no_grad():
        expected = model.esm(**tokens, output_attentions=True)
        logits = model(**tokens).logits[0, 1:-1]
        contacts = model.predict_contacts(tokens["input_ids"], tokens["attention_mask"])[0]
    actual = encoder(UBIQUITIN, with_activations=True)
    np.testing.assert_allclose(actual.embedding, expected.last_hidden_state[0, 1:-1], atol=0.01)
    np.testing.assert_allclose(special.expit(actual.contact_logit), contacts, atol=0.003)
    attention = torch.cat(expected.attentions, 1)[0, :, 1:-1, 1:-1]
    # The reference reads rotary frequencies that are rounded to float16, which moves a map by 1e-3.
    np.testing.assert_allclose(compute_attention(actual.activations), attention, atol=2e-3)
    np.testing.assert_allclose(esm_variants.compute_logits(UBIQUITIN, encoder), logits, atol=0.02)


def test_a_training_step_computes_the_activations_of_prediction(encoder):
    expected, positions = encoder(UBIQUITIN, with_activations=True).activations, np.r_[3:20, 50:76]
    tokens = np.pad(esm_model.tokenise_sequence(UBIQUITIN), (0, 10), constant_values=esm_model.PAD)
    actual = jax.jit(esm_model.compute_activations)(encoder.model.load_weights(), tokens, positions)
    for actual_array, expected_array in zip(actual, expected, strict=True):
        np.testing.assert_allclose(actual_array, expected_array[:, positions], atol=0.01, rtol=2e-3)


def test_a_batch_and_the_cache_give_what_a_single_run_gives(encoder, tmp_path):
    sequences = [UBIQUITIN[:66], UBIQUITIN, 6 * UBIQUITIN[3:], 7 * UBIQUITIN]
    cache = EsmCache(tmp_path, SMALL)
    cache.fill(sequences)
    for sequence in sequences:
        single, cached = encoder(sequence), cache[sequence]
        # The cache may have been filled in bfloat16.
        assert np.abs(cached.contact_logit - single.contact_logit).mean() < 0.02
        assert np.abs(cached.maps.astype(int) - single.maps).mean() < 0.3
        assert np.abs(cached.embedding - single.embedding).mean() < 0.01
        assert single.contact_logit.std(dtype=float) > 0.3


def test_the_quantised_model_is_close_and_unpacks_without_the_hub(encoder, tmp_path, monkeypatch):
    name, exact = SMALL + esm_hub.INT8_SUFFIX, encoder(UBIQUITIN).embedding.astype("f")
    quantised = EsmEncoder(name, jnp.float32)(UBIQUITIN).embedding
    assert 0 < np.linalg.norm(quantised - exact) < 0.1 * np.linalg.norm(exact)
    packed_dataset.pack_esm(name, tmp_path / "packed")
    monkeypatch.setenv("RDVP_CACHE", str(tmp_path / "other_cache"))
    monkeypatch.delattr(esm_hub, "_download_file")
    packed_dataset.unpack_esm(tmp_path / "packed")
    np.testing.assert_array_equal(EsmEncoder(name, jnp.float32)(UBIQUITIN).embedding, quantised)


def test_a_local_directory_gives_the_same_and_a_truncated_file_is_named(encoder, tmp_path):
    with pytest.raises(InputError, match="model.safetensors"):
        EsmEncoder(str(tmp_path))
    for path in esm_hub.locate_model(SMALL):
        shutil.copyfile(path, tmp_path / path.name)
    local = EsmEncoder("nobody/nothing", jnp.float32, str(tmp_path))
    np.testing.assert_array_equal(local(UBIQUITIN).maps, encoder(UBIQUITIN).maps)
    identity = esm_hub.identify_model(str(tmp_path))
    os.truncate(tmp_path / "model.safetensors", 10**7)
    assert esm_hub.identify_model(str(tmp_path)) != identity
    for suffix in ("", esm_hub.INT8_SUFFIX):
        with pytest.raises(InputError, match=f"{tmp_path}/model.safetensors: .*truncated"):
            EsmEncoder(str(tmp_path) + suffix)


@pytest.mark.parametrize(
    ("error", "expected"),
    [
        (ConnectionError(), "--model msa"),
        (OSError(errno.ENETUNREACH, "Network is unreachable"), "--model msa"),
        (
            OSError(errno.ENOSPC, "No space left on device", "/cache/blob"),
            "/cache/blob: .*No space",
        ),
    ],
)
def test_a_failed_download_names_its_cause(monkeypatch, error, expected):
    def fail(*_, **__):
        raise error

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", fail)
    with pytest.raises(RdvpError, match=expected):
        esm_hub.locate_model("nobody/nothing")


def test_variant_scores_add_up_over_positions(encoder):
    first, second = "MQIP" + UBIQUITIN[4:], UBIQUITIN[:-1] + "W"
    variants = [UBIQUITIN, first, second, first[:-1] + "W"]
    scores = esm_variants.score_variants(UBIQUITIN, variants, SMALL)
    assert scores[0] == 0 and max(scores[1:]) < -1
    assert scores[3] == pytest.approx(scores[1] + scores[2], abs=1e-3)


def test_prefetching_as_on_a_gpu_gives_each_protein_its_own_features(encoder, monkeypatch):
    sequences = [UBIQUITIN, UBIQUITIN[:9:-1]]
    singles, featuriser = list(map(encoder, sequences)), Featuriser({SMALL: 320}, None)
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    featuriser.prefetch_esm_features(sequences)
    for sequence, expected in zip(sequences, singles, strict=True):
        (features,) = featuriser.iterate_window_features(
            Evidence(Alignment.from_sequence(sequence))
        )
        assert np.abs(features[SMALL].esm.embedding - expected.embedding).mean() < 0.01
