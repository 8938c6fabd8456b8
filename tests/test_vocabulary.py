"""Identifiers use programmers' standard terms, not everyday words or metaphors."""

import ast
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
STANDARD_TERMS = {
    "ahead": "backward, prefetch",
    "apart": "separation",
    "behind": "forward",
    "card": "metadata",
    "chance": "probability",
    "chosen": "selected",
    "donation": "coupling_samples",
    "doubt": "augmentation",
    "draft": "temporary_path",
    "drawn": "samples",
    "firmness": "force_constant_scale",
    "folder": "directory",
    "found": "the content, such as features or scores",
    "given": "inputs",
    "guess": "prediction, initial_value",
    "kept": "selected",
    "kind": "type",
    "least": "min",
    "most": "max",
    "ours": "actual",
    "patience": "timeout",
    "place": "index, offset, path",
    "share": "fraction, weight",
    "sureness": "confidence",
    "theirs": "expected",
    "wanted": "expected, requested",
}
STORED_NAMES = {
    *("alignment_share", "chain_share", "least_share", "skipped_share", "split_share"),
    *("doubt_esm", "least_meff", "most_rows"),
}
"""Config fields, which users type and `run.json` stores."""


def list_bound_names(source):
    """Yields each name that `source` defines, except those of tests, which are sentences."""
    for node in ast.walk(ast.parse(source)):
        match node:
            case ast.FunctionDef(name=name) | ast.ClassDef(name=name):
                if not name.startswith("test_"):
                    yield name
            case ast.arg(arg=name) | ast.Name(id=name, ctx=ast.Store()):
                yield name
            case ast.Attribute(attr=name, ctx=ast.Store()):
                yield name


def find_nonstandard_names(source):
    """Returns the standard term for each name in `source` that holds an everyday word."""
    return {
        name: STANDARD_TERMS[stem]
        for name in set(list_bound_names(source)) - STORED_NAMES
        for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+", name)
        for stem in (word.lower(), word.lower().removesuffix("s"))
        if stem in STANDARD_TERMS
    }


@pytest.mark.parametrize("directory", ["rdvp", "experiments", "tests"])
def test_identifiers_use_standard_terms(directory):
    problems = [
        f"{path.relative_to(ROOT)}: {names}"
        for path in sorted((ROOT / directory).rglob("*.py"))
        if (names := find_nonstandard_names(path.read_text()))
    ]
    assert not problems, "\n".join(problems)


def test_everyday_words_are_detected_in_every_naming_style():
    source = "class ModelCard:\n  def f(self, out_folders):\n    self._MOST = placement = x.kind"
    assert set(find_nonstandard_names(source)) == {"ModelCard", "out_folders", "_MOST"}
