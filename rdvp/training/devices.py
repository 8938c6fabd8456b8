"""Shards a batch over every device of every process."""

from typing import Any, Final

import jax
import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from rdvp.core.errors import InputError

BATCH_AXIS: Final = "batch"


class DeviceMesh:
    """The devices of a data-parallel run."""

    def __init__(self, batch_size: int) -> None:
        """A batch that is smaller than one host's devices takes only as many as it needs."""
        self._devices = sorted(jax.devices(), key=lambda device: device.process_index)
        if jax.process_count() == 1:
            self._devices = self._devices[:batch_size]
        if batch_size % len(self._devices):
            raise InputError(
                f"batch_size must be a multiple of the {len(self._devices)} devices, "
                f"got {batch_size}"
            )
        self.mesh = Mesh(np.array(self._devices), (BATCH_AXIS,))

    def list_local_examples(self, batch_size: int) -> list[int]:
        """Returns the indices of the examples of a batch that this process loads."""
        processes = [device.process_index for device in self._devices]
        owners = np.repeat(processes, batch_size // len(processes))
        return np.flatnonzero(owners == jax.process_index()).tolist()

    def shard[Tree](self, local_examples: Tree) -> Tree:
        """Returns the whole batch, with each example on its device."""
        return self._put(local_examples, PartitionSpec(BATCH_AXIS))

    def replicate[Tree](self, tree: Tree) -> Tree:
        """Returns `tree` with a copy on each device."""
        return self._put(tree, PartitionSpec())

    def _put(self, tree: Any, spec: PartitionSpec) -> Any:
        sharding = NamedSharding(self.mesh, spec)
        return jax.tree.map(
            lambda leaf: jax.make_array_from_process_local_data(sharding, np.asarray(leaf)), tree
        )


def is_leader() -> bool:
    """Whether this is the process that writes."""
    return jax.process_index() == 0


def synchronise_processes(name: str) -> None:
    """Waits until every process has reached the barrier `name`."""
    if jax.process_count() > 1:
        multihost_utils.sync_global_devices(name)
