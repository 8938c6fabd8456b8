"""Fixtures of every test."""

import os
from pathlib import Path

import pytest

from rdvp.cli.main import main


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Keeps the tests out of the user's cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RDVP_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def data():
    """The directory of real data."""
    directory = os.environ.get("RDVP_DATA")
    if not directory or not Path(directory).is_dir():
        pytest.skip("RDVP_DATA does not name the directory of real data (see BUILD.md)")
    return Path(directory)


@pytest.fixture
def cli(capsys):
    """A function that runs a command, and returns its exit status, stdout and stderr lines."""

    def run_command(*arguments):
        status = main([str(argument) for argument in arguments])
        captured = capsys.readouterr()
        return status, captured.out, captured.err.splitlines()

    return run_command
