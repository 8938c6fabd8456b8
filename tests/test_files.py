"""Atomic writes, digests, caches and CPU counts, under the conditions of clusters."""

import errno
import os
import pwd
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from rdvp.core import cpus, files
from rdvp.core.errors import RdvpError

KILLED_WRITER = """
import os, sys
from pathlib import Path
from rdvp.core import files
Path.replace = lambda *_: os.kill(os.getpid(), 9)
with files.write_atomically(Path(sys.argv[1])) as path:
    path.mkdir()
    (path / "model").write_text("new")
"""


@pytest.fixture
def target(tmp_path):
    (tmp_path / "p").mkdir()
    (tmp_path / "p/model").write_text("old")
    return tmp_path / "p"


def test_exclusive_write_preserves_a_file_that_appears_meanwhile(tmp_path):
    with pytest.raises(FileExistsError), files.write_atomically(tmp_path / "x", False) as path:
        path.write_text("first job")
        (tmp_path / "x").write_text("second job")
    assert (tmp_path / "x").read_text() == "second job" and os.listdir(tmp_path) == ["x"]


def test_interrupt_between_the_renames_restores_the_old_directory(target, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(Path, "replace", interrupt)
    with pytest.raises(KeyboardInterrupt), files.write_atomically(target) as path:
        path.mkdir()
    assert (target / "model").read_text() == "old" and os.listdir(target.parent) == ["p"]


def test_kill_between_the_renames_is_rolled_back_at_once(target):
    process = subprocess.run([sys.executable, "-c", KILLED_WRITER, target])
    assert process.returncode == -signal.SIGKILL and not target.exists()
    files.remove_stale_temporaries(target.parent)
    assert (target / "model").read_text() == "old" and os.listdir(target.parent) == ["p"]


def test_temporaries_of_live_or_recent_writers_are_preserved(tmp_path):
    for name in (".partial-old", ".partial-recent"):
        (tmp_path / name / "new/p").mkdir(parents=True)
    with files.write_atomically(tmp_path / "x") as temporary_path:
        temporary_path.write_text("live")
        for path in tmp_path.rglob("*"):
            if ".partial-recent" not in path.parts:
                os.utime(path, 2 * (time.time() - 1000,))
        files.remove_stale_temporaries(tmp_path)
    assert sorted(os.listdir(tmp_path)) == [".partial-recent", "x"]


def test_full_disk_error_names_the_target(tmp_path):
    with pytest.raises(OSError, match=r"No space left.*x\.npz"):
        with files.write_atomically(tmp_path / "x.npz"):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


def test_memoised_digest_follows_a_write_that_keeps_size_and_mtime(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "_MIN_MEMOISED_BYTES", 0)
    for content in (b"AAAA", b"CCCC"):
        (path := tmp_path / "database").write_bytes(content)
        os.utime(path, (0, 0))
        assert files.compute_file_digest(path) == files.compute_digest(content)
        time.sleep(0.02)  # The resolution of ctime.
    monkeypatch.delattr(files.hashlib, "file_digest")
    assert files.compute_file_digest(path) == files.compute_digest(b"CCCC")


@pytest.mark.parametrize("has_home", [False, True])
def test_unusable_home_names_the_cache_variable(cli, tmp_path, monkeypatch, has_home):
    for name in ("RDVP_CACHE", "XDG_CACHE_HOME", "HOME", "JAX_COMPILATION_CACHE_DIR"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.chdir(tmp_path)
    Path("p.fasta").write_text(">p\nMKVLAAGIVGLLLAEEK\n")
    if has_home:
        monkeypatch.setenv("HOME", str(tmp_path / "p.fasta"))  # Even root cannot write below it.
    with monkeypatch.context() as patch:
        patch.setattr(pwd, "getpwuid", {}.__getitem__)
        with pytest.raises(RdvpError, match="RDVP_CACHE"):
            files.get_cache_directory()
        assert cli("predict", "--help")[::2] == (0, [])
        status, _, log = cli("search", "p.fasta", "--database=p.fasta", "--out=out")
    assert status == 0 and sum("RDVP_CACHE" in line for line in log) == 1
    assert sorted(os.listdir()) == ["out", "p.fasta"]


def test_truncated_compiled_program_is_replaced_silently(tmp_path):
    code = "from rdvp.core import compilation; compilation.cache_compiled_programs(); "
    code += "import jax; print(jax.jit(jax.lax.exp)(0.0))"
    environment = os.environ | {
        "JAX_COMPILATION_CACHE_DIR": str(tmp_path),
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
    }
    command = [sys.executable, "-c", code]
    subprocess.run(command, env=environment, check=True, capture_output=True)
    (entry,) = tmp_path.glob("jit_exp-*")
    entry.write_bytes(entry.read_bytes()[:100])
    process = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert process.stdout == "1.0\n" and "Warning" not in process.stderr
    assert entry.stat().st_size > 100


@pytest.mark.parametrize(
    ("membership", "limits", "expected"),
    [
        ("0::/", {"cpu.max": "max 100000"}, 64),
        ("0::/", {"cpu.max": "250000 100000"}, 3),
        ("0::/job/step", {"job/cpu.max": "200000 100000", "job/step/cpu.max": "max 100000"}, 2),
        ("3:cpu,cpuacct:/x", {"cpu/cpu.cfs_quota_us": "400", "cpu/cpu.cfs_period_us": "100"}, 4),
        ("3:cpu,cpuacct:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100"}, 64),
    ],
)
def test_cpu_count_is_capped_by_the_cgroup(tmp_path, monkeypatch, membership, limits, expected):
    for name, content in {"membership": membership, **limits}.items():
        files.write_text(tmp_path / name, f"{content}\n")
    monkeypatch.setattr(cpus, "_CGROUP_ROOT", tmp_path)
    monkeypatch.setattr(cpus, "_CGROUP_MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(os, "process_cpu_count", lambda: 64)
    assert cpus.count_available_cpus() == expected
