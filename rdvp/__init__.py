"""From a protein sequence or alignment to distances with error bars and ranked 3D models."""

import importlib
from typing import TYPE_CHECKING, Any, Final

from rdvp.core.errors import InputError, RdvpError
from rdvp.core.version import VERSION

if TYPE_CHECKING:
    from rdvp.pipeline.api import fold, predict, predict_batch, predict_secondary
    from rdvp.pipeline.kmer_fitting import fit_kmers
    from rdvp.pipeline.result import Result
    from rdvp.pipeline.scoring import score

__version__ = VERSION
__all__ = [
    "InputError",
    "RdvpError",
    "Result",
    "fit_kmers",
    "fold",
    "predict",
    "predict_batch",
    "predict_secondary",
    "score",
]

_LAZY_MODULES: Final = {
    "Result": "rdvp.pipeline.result",
    "fit_kmers": "rdvp.pipeline.kmer_fitting",
    "fold": "rdvp.pipeline.api",
    "predict": "rdvp.pipeline.api",
    "predict_batch": "rdvp.pipeline.api",
    "predict_secondary": "rdvp.pipeline.api",
    "score": "rdvp.pipeline.scoring",
}


def __getattr__(name: str) -> Any:
    """Imports on first use, so that `import rdvp` and `rdvp --help` are fast."""
    if name not in _LAZY_MODULES:
        raise AttributeError(f"module 'rdvp' has no attribute {name!r}")
    return getattr(importlib.import_module(_LAZY_MODULES[name]), name)


def __dir__() -> list[str]:
    """Lists the lazy names too, for tab completion."""
    return sorted([*__all__, *(name for name in globals() if name.startswith("__"))])
