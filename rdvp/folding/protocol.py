"""The folding protocol: initialisation, minimisation, perturbation and ranking."""

import dataclasses
import threading
from concurrent.futures import ThreadPoolExecutor
from typing import Final

import jax
import numpy as np

from rdvp.core.cpus import count_available_cpus
from rdvp.core.distances import Distances, PairRestraints
from rdvp.core.estimates import Estimate
from rdvp.core.evidence import DistanceBound
from rdvp.core.pair_geometry import GEOMETRY_TYPES
from rdvp.folding import restraints
from rdvp.folding.chain import Chain, compute_coordinates, perturb_torsions
from rdvp.folding.config import DEFAULT_CONFIG, FoldingConfig, Schedule
from rdvp.folding.frames import framed_starts
from rdvp.folding.mds_initialisation import initialise_by_mds
from rdvp.folding.minimiser import minimise_energy
from rdvp.folding.ranking import Ranking
from rdvp.folding.restraint_set import build_restraint_set

_CPU_BATCH_SIZE: Final = 4
"""The decoys that one core minimises together. They fit its cache, and share one compilation."""
_PERTURBATION_LENGTH: Final = 100
"""A torsion change moves all later residues, so longer chains get proportionally smaller ones."""

_compilation_threads: dict[tuple[int, int, int], threading.Thread] = {}
"""By padded length, batch size and padded bound count."""


def fold_decoys(
    source: PairRestraints,
    decoys: int = 20,
    seed: int = 0,
    potential: str = "spline",
    config: FoldingConfig = DEFAULT_CONFIG,
) -> Ranking:
    """Folds and ranks at least `decoys` backbones under `source` and its bounds."""
    decoy_count, batch_size = _plan_batches(decoys, config)
    rng = np.random.default_rng(seed)
    restraint_set = build_restraint_set(source, potential, config)
    packed = jax.device_put(restraints.pack(restraint_set, config=config))

    def minimise(chain: Chain, schedule: Schedule) -> tuple[np.ndarray, np.ndarray]:
        return _minimise_in_batches(chain, packed, schedule, batch_size)

    def collapse_mds_structures(count: int) -> np.ndarray:
        """Returns the better half of 2 * `count`. The worse half are mostly mirror images."""
        structures = initialise_by_mds(restraint_set, 2 * count, rng)
        return minimise(structures, config.collapse_schedule)[0][:count]

    parent_count = decoy_count // (2 * _CPU_BATCH_SIZE) * _CPU_BATCH_SIZE
    if restraint_set.orientations is None:
        collapsed = collapse_mds_structures(decoy_count // 2)
        initial = np.r_[collapsed, _perturb(collapsed, config.collapse_perturbation, rng)]
    else:
        initial = np.asarray(framed_starts(restraint_set, parent_count, rng))
        if source.bounds:  # The angles do not reflect the bounds, but the scaled distances do.
            initial = np.r_[initial, collapse_mds_structures(parent_count)]
    parents, parent_energies = minimise(initial, config.main_schedule)
    parents, parent_energies = parents[:parent_count], parent_energies[:parent_count]

    copies = parents[np.arange(decoy_count - parent_count) % parent_count]
    perturbed = _perturb(copies, config.final_perturbation, rng)
    copies, copy_energies = minimise(perturbed, config.perturbation_schedule)
    coords = compute_coordinates(np.r_[parents, copies])
    return Ranking(source, coords, np.r_[parent_energies, copy_energies], config)


def precompile_minimiser(length: int, decoys: int, bound_count: int = 0) -> None:
    """Starts a thread that compiles what `fold_decoys` needs for a network's prediction."""
    size = restraints.get_padded_length(length)
    batch_size = _plan_batches(decoys, DEFAULT_CONFIG)[1]
    key = size, batch_size, restraints.get_padded_bound_count(bound_count)
    if key in _compilation_threads:
        return
    estimates = dict.fromkeys(GEOMETRY_TYPES, Estimate(*np.ones((2, 5, 5), np.float32)))
    placeholder = dataclasses.replace(
        Distances.from_estimates("AAAAA", estimates),
        bounds=bound_count * (DistanceBound(0, 4, 10.0),),
    )
    packed = jax.device_put(restraints.pack(placeholder, min_length=size))
    chain = np.zeros((batch_size, 2, 3, size + 2), np.float32)
    lowered = minimise_energy.lower(chain, packed, DEFAULT_CONFIG.main_schedule)
    _compilation_threads[key] = threading.Thread(target=lowered.compile)
    _compilation_threads[key].start()


def _plan_batches(decoys: int, config: FoldingConfig) -> tuple[int, int]:
    """Returns the number of decoys to fold, and the batch size."""
    batch_count = max(2, -(-max(decoys, config.min_decoys) // _CPU_BATCH_SIZE))
    decoy_count = batch_count * _CPU_BATCH_SIZE
    return decoy_count, _CPU_BATCH_SIZE if jax.default_backend() == "cpu" else decoy_count


def _minimise_in_batches(
    chain: Chain, packed: restraints.PackedRestraints, schedule: Schedule, batch_size: int
) -> tuple[np.ndarray, np.ndarray]:
    """Returns the minimised decoys and their energies, in ascending energy."""
    bound_count = 0 if packed.bounds is None else len(packed.bounds.weight)
    if thread := _compilation_threads.get((len(packed.residue_mask), batch_size, bound_count)):
        thread.join()
    padded = restraints.pad_chain(chain, packed)
    batches = np.resize(padded, (-(-len(chain) // batch_size), batch_size, *padded.shape[1:]))
    compiled = minimise_energy.lower(batches[0], packed, schedule).compile()

    def minimise_batch(batch: Chain) -> tuple[np.ndarray, np.ndarray]:
        return jax.device_get(compiled(batch, packed, schedule))

    with ThreadPoolExecutor(count_available_cpus()) as pool:
        results = list(pool.map(minimise_batch, batches))
    minimised, energies = map(np.concatenate, zip(*results, strict=True))
    order = np.argsort(energies[: len(chain)], kind="stable")
    return minimised[order, ..., : chain.shape[-1]], energies[order]


def _perturb(chain: Chain, sigma_degrees: float, rng: np.random.Generator) -> Chain:
    length = chain.shape[-1] - 2
    sigma = np.radians(sigma_degrees) * min(1, _PERTURBATION_LENGTH / length)
    return perturb_torsions(chain, rng.normal(0, sigma, (2, len(chain), length)))
