import numpy as np
import pytest
from scipy import optimize, special, stats

from rdvp.core.records import Alignment
from rdvp.features import coevolution, columns, couplings, precision_matrix
from rdvp.formats import queries
from tests import builders


def build_related_rows(length, depth, rng):
    rows = np.tile(rng.integers(0, 20, length), (depth, 1))
    changed = rng.random(rows.shape) < rng.random((depth, 1))
    rows[1:] = np.where(changed, rng.integers(0, 21, rows.shape), rows)[1:]
    return Alignment("A" * length, rows.astype(np.uint8))


def test_weights_profile_and_information_agree_with_plain_loops():
    alignment = build_related_rows(40, 60, np.random.default_rng(0))
    rows, actual = alignment.rows, coevolution.compute_statistics(alignment)
    weights = np.array([1 / sum((row == other).sum() > 32 for other in rows) for row in rows])
    np.testing.assert_allclose(actual["weights"], weights, rtol=1e-5)
    profile = np.bincount(rows[:, 3], weights, 21) / weights.sum()
    np.testing.assert_allclose(actual["profile"][3], profile, atol=1e-5)
    joint = np.zeros((21, 21))
    np.add.at(joint, (rows[:, 3], rows[:, 37]), weights)
    joint = joint[:20, :20]
    entropies = [stats.entropy(p) for p in (joint.sum(0), joint.sum(1), joint.ravel())]
    assert actual["mutual_information"][3, 37] == pytest.approx(
        np.dot(entropies, [1, 1, -1]), abs=1e-3
    )
    assert columns.compute_meff(alignment) < weights.sum()


@pytest.mark.parametrize("depth", [100, 600], ids=["by rows", "by couplings"])
def test_couplings_reach_the_optimum_that_scipy_finds(depth, monkeypatch):
    length = 6
    alignment = builders.build_coupled_alignment(length, depth, [(1, 4)], np.random.default_rng(1))
    x = np.eye(21)[alignment.rows].reshape(depth, -1)
    weights = np.asarray(columns.compute_row_weights(columns.pad_rows(alignment)))[:depth, None]
    off_diagonal, size = np.kron(1 - np.eye(length), np.ones((21, 21))), 21 * length

    def loss(flat):
        fields, upper = flat[:size], flat[size:].reshape(size, size)
        j = (upper + upper.T) * off_diagonal
        logs = special.log_softmax((x @ j + fields).reshape(depth, length, 21), -1).reshape(x.shape)
        residual, penalty = weights * (np.exp(logs) - x), 0.2 * (length - 1)
        slope = (x.T @ residual + penalty * j) * off_diagonal
        value = -(weights * x * logs).sum() + penalty * (j**2).sum() / 2 + 0.01 * fields @ fields
        return value, np.r_[residual.sum(0) + 0.02 * fields, (slope + slope.T).ravel()]

    best = optimize.minimize(
        loss, np.zeros(size + size**2), jac=True, method="L-BFGS-B", tol=1e-7
    ).x
    upper = best[size:].reshape(size, size)
    expected = ((upper + upper.T) * off_diagonal).reshape(length, 21, length, 21).swapaxes(1, 2)
    early = couplings.fit_couplings(alignment).tensor
    assert np.corrcoef(early.ravel(), expected.ravel())[0, 1] > 0.97
    monkeypatch.setattr(couplings, "_STEP_FACTOR", 6.0)
    actual = couplings.fit_couplings(alignment)
    assert np.linalg.norm(actual.tensor - expected) < 0.05 * np.linalg.norm(expected)
    np.testing.assert_allclose(
        actual.compute_blocks(np.array([[1, 4]]))[0], actual.tensor[1, 4], atol=1e-4
    )
    np.testing.assert_allclose(
        actual.norm, np.linalg.norm(actual.tensor[..., :20, :20], axis=(2, 3)), atol=1e-3
    )


def test_the_command_finds_planted_pairs_and_spares_an_existing_file(cli, tmp_path):
    alignment = builders.build_coupled_alignment(
        30, 120, [(2, 20), (7, 27)], np.random.default_rng(2)
    )
    source, out = tmp_path / "f.a3m", tmp_path / "f.mat"
    source.write_text(builders.format_a3m(alignment))
    assert cli("couplings", source, "--out", out)[0] == 0
    top = np.argsort(-np.triu(np.loadtxt(out)).ravel())[:2]
    assert {divmod(int(index), 30) for index in top} == {(2, 20), (7, 27)}
    status, _, log = cli("couplings", source, "--out", out)
    assert status == 1 and "--overwrite" in log[-1]
    assert cli("couplings", source, "--out", tmp_path / "f.npz")[0] == 0
    assert np.load(tmp_path / "f.npz")["tensor"].shape == (30, 30, 21, 21)


def test_copies_of_the_query_are_no_homologues(tmp_path):
    (tmp_path / "a.a3m").write_text(2 * ">101\nMKVLAEGH\n")
    assert not queries.read_query(tmp_path / "a.a3m").alignment.has_homologues


def test_factored_blocks_equal_the_inverse_of_the_regularised_covariance():
    length, depth = 5, 30
    rows = build_related_rows(length, depth, np.random.default_rng(3)).rows
    weights = np.array([1 / sum((row == other).sum() >= 4 for other in rows) for row in rows])
    one_hot = np.eye(21)[rows].reshape(depth, -1)
    ridge = 4.5 / np.sqrt(weights.sum())
    covariance = np.cov(one_hot.T, aweights=weights, bias=True)
    precision = np.linalg.inv(covariance + ridge * np.eye(21 * length)).reshape(2 * (length, 21))
    padded = np.pad(rows, ((0, 2), (0, 3)), constant_values=columns.PADDING)
    factors, indices = precision_matrix.factorise_alignment(padded, "float32"), np.array([1])
    blocks = precision_matrix.compute_blocks(factors, indices)
    np.testing.assert_allclose(blocks[:, :, 0, 3], -ridge * precision[1, :, 3], atol=1e-5)
    joint = np.zeros((21, 21))
    np.add.at(joint, (rows[:, 1], rows[:, 3]), weights)
    entropies = [stats.entropy(p) for p in (joint.sum(0), joint.sum(1), joint.ravel())]
    information = precision_matrix.compute_mutual_information(factors, indices)
    assert information[0, 3] == pytest.approx(np.dot(entropies, [1, 1, -1]), abs=2e-3)
