"""Assembles a self-contained HTML document from the files in `assets/` and `vendor/`."""

import functools
import html
import importlib.resources
from collections.abc import Sequence
from typing import Final

DOCUMENT_START: Final = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="generator" content="rdvp">
"""
_HEAD: Final = """<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; \
style-src 'unsafe-inline'; script-src 'unsafe-inline'">
"""


@functools.cache
def read_resource(path: str) -> str:
    """Returns the text of the file at `path`, relative to this package."""
    return importlib.resources.files(__package__).joinpath(path).read_text(encoding="utf-8")


def render_document(title: str, body: str, stylesheet: str, scripts: Sequence[str]) -> str:
    """Returns a document that can load no other file.

    Args:
        title: Plain text.
        body: HTML.
        stylesheet: The file in `assets/` whose rules follow those of `base.css`.
        scripts: Files in `assets/`. They are concatenated into one module, so share a scope.
    """
    style = "".join(read_resource(f"assets/{name}") for name in ("base.css", stylesheet))
    script = "\n".join(read_resource(f"assets/{name}") for name in scripts)
    return (
        f"{DOCUMENT_START}{_HEAD}<title>{html.escape(title)}</title>\n<style>\n{style}</style>\n"
        f'{body}<script type="module">\n{script}</script>\n'
    )
