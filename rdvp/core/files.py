"""The cache directory, content digests, and atomic writes of files and directories."""

import contextlib
import errno
import hashlib
import logging
import os
import platform
import shutil
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Final

import platformdirs

from rdvp.core.errors import InputError, RdvpError, format_one_line

PathLike = str | os.PathLike[str]

_DIGEST_LENGTH: Final = 24
_MIN_MEMOISED_BYTES: Final = 2**24
_MIN_ANNOUNCED_BYTES: Final = 2**32
_TEMPORARY_PREFIX: Final = ".partial-"
_WRITE_TIMEOUT_SECONDS: Final = 60

_log = logging.getLogger(__name__)


def expand_path(path: PathLike) -> Path:
    """Expands a leading `~`. Unlike `Path.expanduser`, it does not raise without a home."""
    return Path(os.path.expanduser(path))


def get_cache_directory() -> Path:
    """Creates and returns `RDVP_CACHE`, or else the user's cache directory.

    Raises:
        RdvpError: If the directory cannot be written to.
    """
    try:
        if configured := os.environ.get("RDVP_CACHE"):
            directory = expand_path(configured)
        elif not (directory := Path(platformdirs.user_cache_dir("rdvp"))).is_absolute():
            raise RuntimeError("there is no home directory")
        directory.mkdir(parents=True, exist_ok=True)
        if not os.access(directory, os.W_OK):
            raise PermissionError(f"{directory} is read-only")
    except (OSError, RuntimeError) as error:
        raise RdvpError(
            f"the cache directory cannot be used ({format_one_line(error)}); "
            "set RDVP_CACHE to a writable directory"
        ) from error
    return directory


def compute_digest(*contents: bytes) -> str:
    """Returns the truncated SHA-256 of the concatenated `contents`, in hexadecimal."""
    return hashlib.sha256(b"".join(contents)).hexdigest()[:_DIGEST_LENGTH]


def compute_file_digest(path: Path, memoise: bool = True) -> str:
    """Returns `compute_digest` of a file's content.

    With `memoise`, the digest of a large file is cached under the file's inode, size and
    timestamps, which any write changes, so a database is read only once.
    """
    status, memo_path = path.stat(), None
    if memoise and status.st_size >= _MIN_MEMOISED_BYTES:
        key = path.resolve(), status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
        with contextlib.suppress(RdvpError, FileNotFoundError):
            memo_path = get_cache_directory() / "digests" / compute_digest(ascii(key).encode())
            if len(digest := memo_path.read_text()) == _DIGEST_LENGTH:
                return digest
    if status.st_size >= _MIN_ANNOUNCED_BYTES:
        _log.info("%s: computing the checksum of %.0f GB (needed once)", path, status.st_size / 1e9)
    with path.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()[:_DIGEST_LENGTH]
    if memo_path:
        write_text(memo_path, digest)
    return digest


def write_text(path: Path, content: str, replace: bool = True) -> None:
    """Writes UTF-8 text by `write_atomically`."""
    with write_atomically(path, replace) as temporary_path:
        temporary_path.write_text(content, encoding="utf-8", newline="\n")


@contextlib.contextmanager
def create_directory_atomically(target: Path) -> Iterator[Path]:
    """Yields an empty directory that becomes `target`, which must not exist."""
    if target.exists():
        raise InputError(f"{target}: exists; choose a new directory")
    with write_atomically(target, replace=False) as temporary_path:
        temporary_path.mkdir()
        yield temporary_path


@contextlib.contextmanager
def write_atomically(target: Path, replace: bool = True) -> Iterator[Path]:
    """Yields a path for a file or directory that becomes `target` if the block does not raise.

    Raises:
        FileExistsError: Without `replace`, if `target` exists at the moment of the rename.
            An empty directory does not count.
    """
    with reserve_temporary_path(target) as temporary_path:
        yield temporary_path
        commit_temporary_path(temporary_path, target, replace)


@contextlib.contextmanager
def reserve_temporary_path(target: Path) -> Iterator[Path]:
    """Yields an unused path on the file system of `target`, and deletes it afterwards.

    An OSError about that path, or about none, as from a full disk, is made to name `target`.
    """
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        prefix = f"{_TEMPORARY_PREFIX}{_get_host_id()}-{os.getpid()}-"
        scratch_directory = Path(tempfile.mkdtemp(prefix=prefix, dir=target.parent))
        try:
            (scratch_directory / "new").mkdir()
            yield scratch_directory / "new" / target.name
        finally:
            _remove_scratch_directory(scratch_directory)
    except OSError as error:
        if error.filename is None or _TEMPORARY_PREFIX in str(error.filename):
            error.strerror = error.strerror or format_one_line(error)
            error.filename = os.fspath(target)
        raise


def commit_temporary_path(temporary_path: Path, target: Path, replace: bool) -> None:
    """Renames a path from `reserve_temporary_path` to `target`, as `write_atomically` does."""
    try:
        if temporary_path.is_dir():
            if replace:
                with contextlib.suppress(FileNotFoundError):
                    target.rename(temporary_path.parents[1] / "old")
            temporary_path.replace(target)  # It fails on a directory that has entries.
        elif replace:
            temporary_path.replace(target)
        else:
            _link_exclusively(temporary_path, target)
    except OSError as error:
        if error.errno not in (errno.EEXIST, errno.ENOTEMPTY):
            raise
        message = "was created by another job in the meantime, and is left as it is"
        raise FileExistsError(errno.EEXIST, message, os.fspath(target)) from None


def _link_exclusively(source: Path, target: Path) -> None:
    try:
        os.link(source, target)
    except OSError:
        if os.path.lexists(target):
            raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST)) from None
        source.rename(target)  # The file system has no hard links.


def remove_stale_temporaries(directory: Path) -> None:
    """Deletes the temporary directories that killed processes left in `directory`.

    Those of another host count as stale once they are unmodified for 60 s.
    """
    for scratch_directory in list(directory.glob(f"{_TEMPORARY_PREFIX}*/")):
        with contextlib.suppress(FileNotFoundError, PermissionError):
            if _is_stale(scratch_directory):
                _remove_scratch_directory(scratch_directory)


def _is_stale(scratch_directory: Path) -> bool:
    import psutil

    match scratch_directory.name.removeprefix(_TEMPORARY_PREFIX).split("-"):
        case [host_id, process_id, _] if host_id == _get_host_id() and process_id.isdigit():
            return not psutil.pid_exists(int(process_id))
    paths = [scratch_directory, *scratch_directory.rglob("*")]
    return time.time() - max(path.lstat().st_mtime for path in paths) > _WRITE_TIMEOUT_SECONDS


def _remove_scratch_directory(scratch_directory: Path) -> None:
    """Rolls back a replacement that was interrupted between its two renames, then deletes."""
    if (previous_version := scratch_directory / "old").exists():
        for uncommitted in scratch_directory.glob("new/*"):
            with contextlib.suppress(OSError):  # Another job has filled the target since.
                previous_version.rename(scratch_directory.parent / uncommitted.name)
    shutil.rmtree(scratch_directory, ignore_errors=True)


def _get_host_id() -> str:
    """Identifies the host and PID namespace, within which process ids are comparable."""
    namespace = os.path.realpath("/proc/self/ns/pid").rpartition("/")[2]
    return compute_digest(platform.node().encode(), namespace.encode())[:8]
