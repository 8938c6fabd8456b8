"""Saves and loads trees of arrays. The one module that uses Orbax."""

import contextlib
import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Final

import jax
import numpy as np

from rdvp.core.errors import InputError, format_one_line

_ITEM_NAME: Final = "state"


def save_tree(directory: Path, tree: object) -> None:
    """Stores the leaves as NumPy arrays, so that they open on any device."""
    with _open_checkpointer() as checkpointer:
        checkpointer.save(directory.resolve() / _ITEM_NAME, jax.tree.map(np.asarray, tree))
    # Orbax may write the absolute path into this marker, and checkpoints are shared.
    (directory / _ITEM_NAME / "commit_success.txt").write_text("")


def load_tree[Tree](directory: Path, template: Tree) -> Tree:
    """Loads a tree of the same structure and shapes as `template` onto the default device."""
    tree = _restore(directory, jax.tree.map(lambda x: np.empty(x.shape, x.dtype), template))
    if jax.tree.map(np.shape, tree) != jax.tree.map(np.shape, template):
        raise InputError(
            f"{directory}: cannot load the weights (their shapes are not the config's)"
        )
    return jax.device_put(tree)


def read_flat_tree(directory: Path) -> dict[str, np.ndarray]:
    """Returns each stored array by its path in the tree, whose parts are joined by dots."""
    return {
        jax.tree_util.keystr(path, simple=True, separator="."): np.asarray(array)
        for path, array in jax.tree.leaves_with_path(_restore(directory, None))
    }


def _restore(directory: Path, template: Any) -> Any:
    try:
        with _open_checkpointer() as checkpointer:
            return checkpointer.restore(directory.resolve() / _ITEM_NAME, template)
    except Exception as error:  # Orbax and TensorStore raise errors of many classes.
        message = f"{directory}: cannot load the weights ({format_one_line(error)})"
        raise InputError(message) from error


@contextlib.contextmanager
def _open_checkpointer() -> Iterator[Any]:
    """Each process saves or loads whole trees, and waits for no other."""
    # Orbax logs through absl, which would configure a root logger that has no handler.
    logging.root.addHandler(placeholder := logging.NullHandler())
    try:
        import orbax.checkpoint as ocp

        process = jax.process_index()
        options = ocp.options.MultiprocessingOptions(
            primary_host=process, active_processes={process}
        )
        handler = ocp.PyTreeCheckpointHandler(multiprocessing_options=options)
        with ocp.Checkpointer(handler, multiprocessing_options=options) as checkpointer:
            yield checkpointer
    finally:
        logging.root.removeHandler(placeholder)
