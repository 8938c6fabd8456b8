"""Finds ESM-2's weights: in a directory, in the Hugging Face cache, or on huggingface.co."""

import errno
import logging
import shutil
from pathlib import Path
from typing import Final

from rdvp.core import files
from rdvp.core.errors import InputError, RdvpError, format_one_line
from rdvp.features import esm_quantisation

DEFAULT_ESM: Final = "facebook/esm2_t33_650M_UR50D"
INT8_SUFFIX: Final = ":int8"
"""After a model's name, this selects its quantised form."""
FILE_NAMES: Final = ("config.json", "model.safetensors")
_REVISIONS: Final = {
    DEFAULT_ESM: "08e4846e537177426273712802403f7ba8261b6c",
    "facebook/esm2_t6_8M_UR50D": "c731040fcd8d73dceaa04b0a8e6329b345b0f5df",
}
_STORAGE_ERRORS: Final = (errno.ENOSPC, errno.EDQUOT, errno.EACCES, errno.EROFS, errno.ENOTDIR)

_log = logging.getLogger(__name__)


def locate_model(name: str, local_directory: str | None = None) -> tuple[Path, Path]:
    """Returns the paths of the config and the weights, which are downloaded if necessary.

    `name` is a hub model or a directory, optionally followed by INT8_SUFFIX. `local_directory`
    holds a copy of the original model, which then replaces the download.
    """
    source = local_directory or name.removesuffix(INT8_SUFFIX)
    if not name.endswith(INT8_SUFFIX):
        return _locate_original(source)
    directory = get_quantised_directory(source)
    config_path, weights_path = (directory / file_name for file_name in FILE_NAMES)
    if not (config_path.is_file() and weights_path.is_file()):
        original_config, original_weights = _locate_original(source)
        _log.info("Writing an 8-bit copy of %s to %s (needed once)", source, directory)
        try:
            with files.write_atomically(weights_path) as temporary_path:
                esm_quantisation.write_quantised_model(original_weights, temporary_path)
        except (KeyError, ValueError) as error:
            message = f"{original_weights}: not an ESM-2 model ({format_one_line(error)})"
            raise InputError(message) from error
        with files.write_atomically(config_path) as temporary_path:
            shutil.copyfile(original_config, temporary_path)
    return config_path, weights_path


def get_quantised_directory(source: str) -> Path:
    """Returns the cache directory of the quantised form of a hub model or a local directory."""
    key = files.compute_digest(identify_model(source).encode())
    return files.get_cache_directory() / "esm" / key


def identify_model(name: str) -> str:
    """Returns a string that changes with the model's weights."""
    source = name.removesuffix(INT8_SUFFIX)
    if _is_local(source):
        return " ".join([name, *map(files.compute_file_digest, _locate_original(source))])
    return f"{name} {_REVISIONS.get(source, 'main')}"


def _is_local(source: str) -> bool:
    return Path(source).is_dir() or Path(source).is_absolute()


def _locate_original(source: str) -> tuple[Path, Path]:
    if not _is_local(source):
        return _download_file(source, FILE_NAMES[0]), _download_file(source, FILE_NAMES[1])
    config_path, weights_path = (Path(source, file_name) for file_name in FILE_NAMES)
    if not (config_path.is_file() and weights_path.is_file()):
        raise InputError(f"{source}: an ESM-2 directory must hold {' and '.join(FILE_NAMES)}")
    return config_path, weights_path


def _download_file(name: str, file_name: str) -> Path:
    import huggingface_hub  # Its import is slow, and a quantised copy makes it unnecessary.

    revision = _REVISIONS.get(name)
    try:
        cached = huggingface_hub.try_to_load_from_cache(name, file_name, revision=revision)
        if isinstance(cached, str):
            return Path(cached)
        _log.info("Downloading %s of %s from huggingface.co (needed once)", file_name, name)
        return Path(huggingface_hub.hf_hub_download(name, file_name, revision=revision))
    except Exception as error:  # The hub's errors share no base class.
        if isinstance(error, OSError) and error.errno in _STORAGE_ERRORS:
            directory = error.filename or huggingface_hub.constants.HF_HUB_CACHE
            raise RdvpError(
                f"{directory}: cannot store {name} ({error.strerror}); "
                "set HF_HOME to a writable directory with 3 GB free"
            ) from error
        raise RdvpError(
            f"cannot download {name} from huggingface.co ({type(error).__name__}): go "
            "online once, give a local copy with --esm DIRECTORY, or use --model msa, "
            "which downloads nothing"
        ) from error
