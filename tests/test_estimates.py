import numpy as np
import pytest
from scipy import optimize, special

from rdvp.core.distances import Scaling
from rdvp.core.estimates import Binned, Censored, Estimate, multiply_estimates, pool_estimates
from rdvp.core.pair_geometry import DISTANCE_CAP, GEOMETRY_TYPES


def convert_to_histogram(geometry_type, estimate, edges):
    bins = estimate.compute_bin_probabilities(geometry_type, edges)
    return Binned.from_histogram(geometry_type, bins, edges)


def test_a_censored_distance_has_the_moments_and_cdf_of_its_samples():
    rng = np.random.default_rng(0)
    samples = rng.lognormal(2.6, 0.35, 600_000)
    samples = samples[samples < DISTANCE_CAP]
    samples[rng.random(len(samples)) > 0.7] = DISTANCE_CAP
    estimate = Censored.from_log_normal(*np.c_[[0.7, 2.6, 0.35]])
    expected = samples.mean(), samples.std()
    assert (estimate.mean[0], estimate.sigma[0]) == pytest.approx(expected, abs=0.02)
    assert estimate.compute_contact_probability() == pytest.approx((samples < 8).mean(), abs=0.002)


def test_a_dihedral_is_periodic():
    omega = GEOMETRY_TYPES["omega"]
    normal = Estimate(np.array([np.pi - 0.01]), np.array([0.3]))
    histogram = convert_to_histogram(omega, normal, omega.edges)
    assert histogram.bins[0, 0] == pytest.approx(histogram.bins[0, -1], rel=0.1)
    assert (abs(histogram.mean[0]), histogram.sigma[0]) == pytest.approx((np.pi, 0.3), abs=0.03)


def test_a_pooled_sigma_includes_the_disagreement_of_the_members():
    members = [Estimate(np.array([mean]), np.array([0.3])) for mean in (6.0, 6.8)]
    pooled = pool_estimates(GEOMETRY_TYPES["cb"], members)
    assert (pooled.mean[0], pooled.sigma[0]) == pytest.approx((6.4, 0.5))


def test_a_distance_has_the_47_bins_of_the_paper():
    assert GEOMETRY_TYPES["cb"].bins == 47


@pytest.mark.parametrize(
    ("name", "means"), [("cb", (6.0, 7.0)), ("phi", (1.0, 1.4)), ("omega", (3.0, -3.0))]
)
def test_the_product_of_normals_matches_that_of_their_histograms(name, means):
    geometry_type = GEOMETRY_TYPES[name]
    edges = np.linspace(0, DISTANCE_CAP, 2001) if name == "cb" else np.linspace(-np.pi, np.pi, 721)
    normals = [Estimate(*np.reshape(pair, (2, 1, 1))) for pair in np.c_[means, (0.5, 0.3)]]
    histograms = [convert_to_histogram(geometry_type, normal, edges) for normal in normals]
    actual, expected = (
        multiply_estimates(geometry_type, members, (0.7, 0.3)) for members in (normals, histograms)
    )
    assert actual.mean == pytest.approx(expected.mean, abs=0.01)
    assert actual.sigma == pytest.approx(expected.sigma, abs=0.01)


def test_the_product_of_censored_distances_averages_the_log_odds_of_near():
    members = [
        Censored.from_log_normal(*np.reshape(parameters, (3, 1, 1)))
        for parameters in ((0.9, 2.0, 0.1), (0.5, 2.5, 0.2))
    ]
    product = multiply_estimates(GEOMETRY_TYPES["cb"], members, (0.5, 0.5))
    assert (product.near.item(), product.log_mean.item()) == pytest.approx((0.75, 2.1))


def test_finite_differences_fit_the_contact_intercept():
    log_odds = np.linspace(-5, 5, 41)
    expected = special.expit(0.8 * log_odds + 0.4)

    def compute_loss(parameters):
        actual = Scaling(1, *parameters).scale_contacts(special.expit(log_odds))
        return ((actual - expected) ** 2).sum()

    assert optimize.minimize(compute_loss, [1, 0]).x == pytest.approx([0.8, 0.4], abs=1e-3)


def test_scaled_contacts_keep_their_dtype_and_limits():
    scaled = Scaling(*np.array([1, 0.8, 0.4])).scale_contacts(np.array([0, 1], np.float32))
    assert scaled.dtype == np.float32 and scaled.tolist() == [0, 1]
