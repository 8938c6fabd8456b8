"""The weights, schedules and counts of folding. docs/folding.md describes their use.

Energies are in nats, the unit of a CB-CB potential. The defaults were selected on validation
proteins, and the confidence of the shipped checkpoints is calibrated for them.
"""

import dataclasses
from typing import Final, NamedTuple


class EnergyWeights(NamedTuple):
    """The parameters of `energy`. They are traced, so new values need no compilation."""

    ca_spacing: float = 120.0
    """Per Å² of deviation of a CA-CA distance, for each of its two residues."""
    ca_angle: float = 500.0
    """Per Å² of deviation of the N-C distance across CA."""
    clash: float = 30.0
    """Per Å² of overlap between two atoms."""
    ramachandran: float = 6.0
    """On the negative log density of phi and psi."""
    positive_phi: float = 3.0
    """On a barrier-free term that leads residues other than glycine to a negative phi."""
    hydrogen_bond: float = 12.0
    """The well depth of one backbone hydrogen bond."""
    bound_width: float = 1.0
    """The violation of maximum force, in Å. As the wall is 1 Å inside, that is at the bound."""


class GeometryWeights(NamedTuple):
    """The weight of the potentials of each `GeometryType`, for each direction of a pair."""

    cb: float = 1.0
    ca: float = 0.25
    no: float = 0.25
    omega: float = 1.0
    theta: float = 1.0
    phi: float = 1.0


class Schedule(NamedTuple):
    """One minimisation: Adam, then L-BFGS. Each pair is interpolated geometrically over Adam."""

    adam_steps: int
    learning_rates: tuple[float, float]
    """First and last, in Å."""
    force_constant_scales: tuple[float, float]
    """First and last value of the argument of `energy`."""
    lbfgs_steps: int = 0


@dataclasses.dataclass(frozen=True, kw_only=True)
class FoldingConfig:
    """The tunable parameters of `protocol.fold_decoys`."""

    energy_weights: EnergyWeights = EnergyWeights()
    geometry_weights: GeometryWeights = GeometryWeights()
    bound_weight: float = 50.0
    """On the Cauchy loss, log(1 + (violation / bound_width)²), of a user's distance bound."""
    disulfide_depth: float = 4.0
    """The depth of the CB-CB well between any two cysteines."""

    listed_pairs_per_residue: int = 64
    """The pairs, ranked by their probability of being close, with a CB-CB potential each."""
    shared_curve_count: int = 256
    """The CB-CB potentials that all other pairs share."""
    close_pairs_per_residue: int = 8
    """The pairs with the other five potentials, hydrogen bonds and backbone clashes."""
    orientation_pairs_per_residue: int = 24
    """The pairs whose angles give the initial structures."""
    max_dense_length: int = 512
    """On a CPU, longer chains evaluate CB-CB pairs through a neighbour list."""

    collapse_schedule: Schedule = Schedule(80, (1.0, 0.15), (0.001, 0.05))
    """For initial structures from multidimensional scaling, before the main schedule."""
    main_schedule: Schedule = Schedule(100, (1.0, 0.03), (0.001, 1.0), lbfgs_steps=12)
    """With a stiffer or slower start, weakly restrained residues keep a positive phi."""
    perturbation_schedule: Schedule = Schedule(40, (0.25, 0.03), (0.05, 1.0), lbfgs_steps=15)
    """For the perturbed copies of minimised decoys."""
    collapse_perturbation: float = 5.0
    """The sigma of phi and psi changes after the collapse, in degrees, up to 100 residues."""
    final_perturbation: float = 2.0
    """The same after the main schedule."""

    min_decoys: int = 8
    """Fewer could all be mirror images, and would not show how well the fold is determined."""
    knot_penalty: float = 2.0
    """Per residue of a knotted decoy. About 1% of natural chains are knotted."""
    cluster_tm_score: float = 0.8
    """The minimum TM-score between a cluster's first decoy and its other members."""


DEFAULT_CONFIG: Final = FoldingConfig()
"""The configuration of `rdvp predict` and `rdvp fold`."""
