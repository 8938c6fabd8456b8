"""Describes what determines a result. Equal provenance means that a result can be reused."""

import json
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from rdvp.core import files
from rdvp.core.version import VERSION
from rdvp.features import esm_hub

type Provenance = dict[str, Any]
"""The entries of `summary.json` that determine the other files."""


def build_provenance(
    input_arrays: Iterable[np.ndarray],
    settings: Mapping[str, Any],
    model_names: Sequence[str] | None = None,
    model_digests: Sequence[str] = (),
) -> Provenance:
    """Returns the provenance as it reads back from JSON. Settings that are None are left out."""
    provenance = {
        "input_digest": files.compute_digest(*(array.tobytes() for array in input_arrays)),
        **({} if model_names is None else {"model_digest": model_digests, "model": model_names}),
        "settings": {name: value for name, value in settings.items() if value is not None},
        "version": VERSION,
    }
    return json.loads(json.dumps(provenance))


def identify_esm(esm_directory: str | None) -> str | None:
    """Returns the content digest of a local copy of ESM-2, or else its name on the hub."""
    if esm_directory is None or not Path(esm_directory).is_dir():
        return esm_directory
    digests = map(files.compute_file_digest, esm_hub.locate_model(esm_directory))
    return files.compute_digest(*map(str.encode, digests))


def get_command(provenance: Provenance) -> str:
    """Returns the command that makes such a result: `predict`, `fold` or `secondary`."""
    if provenance["settings"].get("until") == "secondary":
        return "secondary"
    return "predict" if "model_digest" in provenance else "fold"


def describe_change(stored: Provenance, current: Provenance) -> str | None:
    """Returns a phrase such as `the input changed`, or None if both give the same result."""
    # `model` is not compared: a checkpoint is identified by its digest, not by its path.
    for key in ("input_digest", "model_digest", "version"):
        if stored.get(key) != current.get(key):
            return f"the {key.removesuffix('_digest')} changed"
    old, new = stored["settings"], current["settings"]
    names = [name for name in old | new if old.get(name) != new.get(name)]
    return f"the settings changed: {', '.join(names)}" if names else None
