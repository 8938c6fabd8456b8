"""Errors whose message is written for the user."""

import contextlib
from collections.abc import Iterator


class RdvpError(Exception):
    """A failure that the user can act on. The message is one line."""


class InputError(RdvpError, ValueError):
    """A file, sequence or setting that rdvp cannot use."""


@contextlib.contextmanager
def add_error_context(subject: object) -> Iterator[None]:
    """Prefixes the message of any InputError raised inside with `subject`, a file or record."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{subject}: {error}") from None


def format_one_line(error: BaseException, max_length: int = 300) -> str:
    """Returns the message of another library's error as one line of up to `max_length`."""
    return " ".join(str(error).split())[:max_length] or type(error).__name__
