"""Groups related sequences, so that no split divides a family."""

from collections.abc import Sequence
from typing import Any, Final

import numpy as np
from jaxtyping import Int
from scipy.sparse import coo_array, csgraph

from rdvp.core import files
from rdvp.core.cpus import count_available_cpus
from rdvp.data.store import Store

_MAX_EVALUE: Final = 1e-3
_MIN_DATABASE_SIZE: Final = 10_000
"""E-values are for a database of at least this size, or spurious hits would join small sets."""


def assign_groups(sequences: Sequence[str]) -> list[str]:
    """Returns for each sequence a name of its connected component of phmmer hits."""
    unique = sorted(set(sequences))
    recipe = f"1 {_MAX_EVALUE} {_MIN_DATABASE_SIZE}"
    store = Store(files.get_cache_directory() / "features" / "groups", recipe)
    if (key := files.compute_digest(" ".join(unique).encode())) not in store:
        store[key] = {"component": _find_components(unique)}
    components = dict(zip(unique, store[key]["component"], strict=True))
    first_members = {component: sequence for sequence, component in reversed(components.items())}
    return [files.compute_digest(first_members[components[s]].encode()) for s in sequences]


def _find_components(sequences: list[str]) -> Int[np.ndarray, " sequences"]:
    from pyhmmer import easel, hmmer  # Indexed data sets do not need it.

    alphabet, count = easel.Alphabet.amino(), len(sequences)
    digitised = (
        easel.TextSequence(name=str(index), sequence=sequence).digitize(alphabet)
        for index, sequence in enumerate(sequences)
    )
    block: Any = easel.DigitalSequenceBlock(alphabet, digitised)
    searches = hmmer.phmmer(
        block, block, cpus=count_available_cpus(), E=_MAX_EVALUE, Z=max(count, _MIN_DATABASE_SIZE)
    )
    pairs = [(n, int(hit.name)) for n, hits in enumerate(searches) for hit in hits if hit.reported]
    graph = coo_array((np.ones(len(pairs)), np.reshape(pairs, (-1, 2)).T), (count, count))
    return csgraph.connected_components(graph, directed=False)[1]
