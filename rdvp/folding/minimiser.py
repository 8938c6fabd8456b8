"""Minimises a batch of decoys in one compiled loop: Adam, then L-BFGS."""

from typing import Any, Final, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array

from rdvp.folding.chain import Chain
from rdvp.folding.config import Schedule
from rdvp.folding.energy import Energies, energy
from rdvp.folding.restraints import PackedRestraints

_ADAM: Final = optax.scale_by_adam(b1=0.8, b2=0.95)
_LBFGS: Final = optax.scale_by_lbfgs(memory_size=6)
_MAX_LBFGS_STEP: Final = 0.7
"""For any coordinate, in Å."""
_BACKTRACKING_FACTOR: Final = 0.3


class _LbfgsState(NamedTuple):
    """L-BFGS with one evaluation per iteration: after an energy increase, the step shrinks."""

    best_chain: Array
    best_energy: Energies
    step: Array
    memory: Any


class _State(NamedTuple):
    chain: Array
    adam: Any
    lbfgs: _LbfgsState


@jax.jit
def minimise_energy(
    chain: Chain, restraints: PackedRestraints, schedule: Schedule
) -> tuple[Array, Energies]:
    """Returns the minimised decoys, and their energies at the last force constant scale."""

    def run_iteration(index: Array, state: _State) -> _State:
        progress = jnp.minimum(index / jnp.maximum(schedule.adam_steps, 1), 1)
        learning_rate, scale = (
            first * (last / first) ** progress
            for first, last in (schedule.learning_rates, schedule.force_constant_scales)
        )
        gradient = jax.grad(lambda x: energy(x, restraints, scale).sum())(state.chain)
        return jax.lax.cond(
            index < schedule.adam_steps,
            lambda: _apply_adam(state, gradient, learning_rate),
            lambda: _apply_lbfgs(state, energy(state.chain, restraints, scale), gradient),
        )

    chain = jnp.asarray(chain)
    lbfgs = _LbfgsState(
        best_chain=chain,
        best_energy=jnp.full(len(chain), jnp.inf),
        step=jnp.zeros_like(chain),
        memory=jax.vmap(_LBFGS.init)(chain),
    )
    initial_state = _State(chain, _ADAM.init(chain), lbfgs)
    iteration_count = schedule.adam_steps + schedule.lbfgs_steps + 1
    lbfgs = jax.lax.fori_loop(0, iteration_count, run_iteration, initial_state).lbfgs
    return lbfgs.best_chain, lbfgs.best_energy


def _apply_adam(state: _State, gradient: Array, learning_rate: Array) -> _State:
    update, adam = _ADAM.update(gradient, state.adam)
    trace, to_oxygen = jnp.unstack(state.chain - learning_rate * jnp.asarray(update), axis=1)
    # As a unit vector normal to the CA-CA axis, `to_oxygen` rotates equally for equal steps.
    axis = jnp.roll(trace, -1, -1) - trace
    to_oxygen -= axis * ((to_oxygen * axis).sum(1) / ((axis**2).sum(1) + 1e-6))[:, None]
    to_oxygen *= jax.lax.rsqrt((to_oxygen**2).sum(1, keepdims=True) + 1e-6)
    return _State(jnp.stack([trace, to_oxygen], 1), adam, state.lbfgs)


def _apply_lbfgs(state: _State, energies: Energies, gradient: Array) -> _State:
    lbfgs = jax.vmap(_update_lbfgs)(state.lbfgs, state.chain, energies, gradient)
    return _State(lbfgs.best_chain + lbfgs.step, state.adam, lbfgs)


def _update_lbfgs(state: _LbfgsState, trial: Array, value: Array, gradient: Array) -> _LbfgsState:
    """Updates the state of one decoy, given the energy and the gradient at its `trial` point."""
    update, memory = _LBFGS.update(gradient, state.memory, trial)
    step = jnp.nan_to_num(jnp.asarray(update))
    step *= -jnp.sign((step * gradient).sum())
    step *= jnp.minimum(1, _MAX_LBFGS_STEP / (abs(step).max() + 1e-12))
    return jax.lax.cond(
        value < state.best_energy,
        lambda: _LbfgsState(trial, value, step, memory),
        lambda: state._replace(step=_BACKTRACKING_FACTOR * state.step),
    )
