"""Names the shipped models and locates checkpoint directories. Importing it loads no JAX."""

from pathlib import Path
from typing import Final

from rdvp.core import files
from rdvp.core.errors import InputError
from rdvp.formats import checkpoint_json

DEFAULT_MODEL: Final = "esm"
OFFLINE_MODEL: Final = "msa"
"""Needs no download. Its secondary part holds the k-mer models for other predictors' profiles."""
SHIPPED_MODELS: Final = (DEFAULT_MODEL, OFFLINE_MODEL)
CONSULTED_MODEL: Final = "msa"
"""The checkpoint that `consults_msa` refers to. Retraining it would change the output of every
checkpoint with that setting, so it keeps its version 1 weights."""
SECONDARY_DIRECTORY: Final = "secondary"
"""The part of a checkpoint that predicts secondary structure. It also works alone."""

_PACKAGE: Final = Path(__file__).resolve().parents[1]


def locate_checkpoint(model: files.PathLike, part: str = "") -> Path:
    """Returns the directory of a shipped model, a checkpoint or a run's checkpoint.

    With `part`, such as SECONDARY_DIRECTORY, returns that subdirectory.
    """
    if model in (*SHIPPED_MODELS, CONSULTED_MODEL):
        # A wheel has the checkpoints inside the package, and a checkout beside it.
        candidates = [root / "checkpoints" / model for root in (_PACKAGE, _PACKAGE.parent)]
    else:
        candidates = [Path(model, "checkpoint"), Path(model)]
    for candidate in candidates:
        if _has_config(candidate / part):
            return (candidate / part).resolve()
    if any(_has_config(candidate / SECONDARY_DIRECTORY) for candidate in candidates):
        raise InputError(f"{model}: predicts secondary structure only; use it with rdvp secondary")
    raise InputError(
        f"{model}: neither a shipped model ({', '.join(SHIPPED_MODELS)}) nor a checkpoint directory"
    )


def _has_config(directory: Path) -> bool:
    return (directory / checkpoint_json.FILE_NAME).is_file()


def compute_checkpoint_digest(directory: Path, weights_path: str = "weights") -> str:
    """Identifies a checkpoint, or its secondary part, by the content of its files."""
    paths = [
        directory / checkpoint_json.FILE_NAME,
        *sorted((directory / weights_path).rglob("*")),
        *sorted(directory.glob("*.npz")),
        *sorted((directory / SECONDARY_DIRECTORY).rglob("*")),
    ]
    return files.compute_digest(*(path.read_bytes() for path in paths if path.is_file()))
