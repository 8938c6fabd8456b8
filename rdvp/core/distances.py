"""The records that prediction and restraint files pass to folding."""

import dataclasses
import functools
from collections.abc import Iterable, Mapping
from typing import ClassVar, NamedTuple, Self

import numpy as np

from rdvp.core.estimates import Estimate, PairMap
from rdvp.core.evidence import DistanceBound
from rdvp.core.pair_geometry import DISTANCE_CAP, GEOMETRY_TYPES


@dataclasses.dataclass(frozen=True)
class Calibration:
    """Weights of the logistic regressions from confidence features to accuracy, intercept last."""

    SIZES: ClassVar = {"residue": 8, "chain": 6}

    residue: tuple[float, ...]
    """For the lDDT of each residue."""
    chain: tuple[float, ...]
    """For the TM-score."""

    @classmethod
    def from_mapping(cls, weights: Mapping[str, Iterable[float]]) -> Self:
        """Builds the record from a mapping with the keys of `SIZES`."""
        return cls(*(tuple(map(float, weights[key])) for key in cls.SIZES))


@dataclasses.dataclass(frozen=True)
class PairRestraints:
    """The input of folding: either `Distances` or a `ContactList`, and a user's bounds."""

    sequence: str
    contact: PairMap
    """L x L contact probabilities."""
    _: dataclasses.KW_ONLY
    name: str = ""
    """The protein's name, or empty if unknown."""
    first_residue_number: int = 1
    """The number of `sequence[0]` in the whole protein."""
    bounds: tuple[DistanceBound, ...] = ()


@dataclasses.dataclass(frozen=True)
class Distances(PairRestraints):
    """Predicted distributions by the name of their `GeometryType`, which include `cb`.

    `cb_mean`, `theta_sigma` and the like are short for `estimates["cb"].mean` and
    `estimates["theta"].sigma`.
    """

    estimates: Mapping[str, Estimate]
    calibration: Calibration | None = None
    """That of the checkpoint that made the prediction. None for another program's."""
    _: dataclasses.KW_ONLY
    calibration_parent: str = ""
    """The checkpoint that `calibration` was fitted for, if the predicting one inherited it."""
    uncalibrated_settings: tuple[str, ...] = ()
    """The settings of the prediction that `calibration` was not fitted for."""

    @classmethod
    def from_estimates(
        cls,
        sequence: str,
        estimates: Mapping[str, Estimate],
        calibration: Calibration | None = None,
    ) -> Self:
        """Derives the contact probabilities from the CB-CB estimate."""
        return cls(sequence, estimates["cb"].compute_contact_probability(), estimates, calibration)

    def __getattr__(self, name: str) -> PairMap:
        type_name, _, field = name.partition("_")
        if type_name in GEOMETRY_TYPES and type_name in self.estimates:
            return getattr(self.estimates[type_name], field)
        raise AttributeError(name)

    @functools.cached_property
    def near(self) -> PairMap:
        """The probability that the CB-CB distance is below `DISTANCE_CAP`."""
        return self.estimates["cb"].compute_cdf(np.array([DISTANCE_CAP]))[..., 0]


@dataclasses.dataclass(frozen=True)
class ContactList(PairRestraints):
    """Pairs whose CB-CB distance lies within a range, in Å, with probability `contact`."""

    min_distance: PairMap
    max_distance: PairMap


class Scaling(NamedTuple):
    """Corrects the sigmas and the contact probabilities of a real-valued head."""

    sigma: float = 1.0
    """A factor on the sigma of each distance."""
    slope: float = 1.0
    intercept: float = 0.0
    """With `slope`, a linear map of the log-odds of a contact."""

    def scale_contacts(self, probability: PairMap) -> PairMap:
        """Returns expit(slope * logit(probability) + intercept), in the dtype of `probability`."""
        # Python floats keep that dtype, so a fit in float64 resolves small parameter steps.
        slope, factor = float(self.slope), float(np.exp(self.intercept))
        odds = factor * probability**slope
        return odds / (odds + (1 - probability) ** slope)

    def apply_to_distances(self, distances: Distances) -> Distances:
        """Returns `distances` with scaled distance sigmas and contact probabilities."""
        estimates = dict(distances.estimates)
        for name, estimate in distances.estimates.items():
            if GEOMETRY_TYPES[name].is_distance:
                estimates[name] = dataclasses.replace(estimate, sigma=self.sigma * estimate.sigma)
        contact = self.scale_contacts(distances.contact)
        return dataclasses.replace(distances, contact=contact, estimates=estimates)
