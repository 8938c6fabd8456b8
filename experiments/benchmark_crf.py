"""Times exact posteriors for k = 4 beside Madera et al.'s sampling protocol, on random profiles.

python -m experiments.benchmark_crf
"""

import json
import time
from collections.abc import Callable

import jax
import numpy as np
from absl import app

from rdvp.core.alphabets import STR2
from rdvp.core.kmers import Terms
from rdvp.evaluation.kmer_cross_validation import SAMPLE_COUNT, SWEEP_COUNT
from rdvp.secondary import crf, mcmc
from rdvp.secondary.automaton import compile_terms

_METROPOLIS_ROWS = 8


def _measure_seconds(compute: Callable[[], jax.Array]) -> float:
    start_time = time.perf_counter()
    compute().block_until_ready()
    return time.perf_counter() - start_time


def main(_: list[str]) -> None:
    """Prints both methods' residues per second, and their ratio."""
    rng = np.random.default_rng(0)
    terms = Terms.complete(STR2, 4)
    lattice = compile_terms(terms).weigh(rng.normal(size=len(terms)).astype(np.float32))
    emissions = np.log(rng.dirichlet(np.ones(len(STR2)), (1024, 200))).astype(np.float32)
    mask = np.ones(emissions.shape[:2], bool)
    timings = [_measure_seconds(lambda: crf.posteriors(lattice, emissions, mask)) for _ in range(6)]
    exact_rate = mask.size / np.median(timings[1:])

    repeated = [np.repeat(array[:_METROPOLIS_ROWS], SAMPLE_COUNT, 0) for array in (emissions, mask)]

    def run_metropolis(sweeps: int) -> jax.Array:
        return mcmc.sample_metropolis(lattice, *repeated, jax.random.key(0), terms.max_span, sweeps)

    run_metropolis(1).block_until_ready()
    metropolis_seconds = _measure_seconds(lambda: run_metropolis(SWEEP_COUNT))
    metropolis_rate = mask[:_METROPOLIS_ROWS].size / metropolis_seconds
    rates = {
        "exact": round(exact_rate),
        "metropolis": round(metropolis_rate),
        "ratio": round(exact_rate / metropolis_rate),
    }
    print("Residues a second, after compiling:", json.dumps(rates))


if __name__ == "__main__":
    app.run(main)
