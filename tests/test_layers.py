"""The import rules of docs/architecture.md, checked on the syntax tree of every module."""

import ast
import configparser
import graphlib
import importlib.metadata
import importlib.util
import re
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
FACADES = ("rdvp", "rdvp.__main__")
"""The modules above all layers."""


def read_layers():
    """Returns each package's level in the table of docs/architecture.md; `core` is 0."""
    section = (ROOT / "docs/architecture.md").read_text().split("## Packages")[1].split("\n## ")[0]
    rows = re.findall(r"(?m)^\| (`.*?) \|", section)
    return {
        package: level
        for level, row in enumerate(reversed(rows))
        for package in re.findall(r"`(\w+)`", row)
    }


def read_sources(package):
    """Returns the source of each module, by dotted name. A package's name ends in `__init__`."""
    return {
        ".".join(path.relative_to(ROOT).with_suffix("").parts): path.read_text()
        for path in (ROOT / package).rglob("*.py")
    }


def list_imports(module, source, known_modules=()):
    """Yields the modules that `source` imports anywhere, also relatively or by a string."""
    for node in ast.walk(ast.parse(source)):
        match node:
            case ast.Import():
                yield from (alias.name for alias in node.names)
            case ast.ImportFrom():
                relative_name = "." * node.level + (node.module or "")
                parent = importlib.util.resolve_name(relative_name, module.rpartition(".")[0])
                for alias in node.names:
                    child = f"{parent}.{alias.name}"
                    yield child if {child, f"{child}.__init__"} & {*known_modules} else parent
            case ast.Call(func=function, args=[ast.Constant(value=str(name)), *_]):
                if ast.unparse(function).endswith(("import_module", "__import__")):
                    yield name


def find_layer_violations(sources):
    """Returns the pairs (module, imported module) that do not point to a lower layer."""
    levels, violations = read_layers(), []
    for module, source in sources.items():
        if module.removesuffix(".__init__") in FACADES:
            continue
        package = module.split(".")[1]
        for imported in list_imports(module, source, sources):
            root, target, *_ = *imported.split("."), None
            if root in ("experiments", "tests") or (
                root == "rdvp"
                and target != package
                and levels.get(target, len(levels)) >= levels[package]
            ):
                violations.append((module, imported))
    return violations


def sort_modules(sources):
    """Returns the modules in dependency order. Raises CycleError if there is none."""
    graph = {
        module: set(list_imports(module, source, sources)) for module, source in sources.items()
    }
    return list(graphlib.TopologicalSorter(graph).static_order())


def test_every_package_has_a_documented_layer():
    names = {module.split(".")[1] for module in read_sources("rdvp")}
    assert names - {"__init__", "__main__"} == set(read_layers())


def test_packages_import_only_from_lower_layers():
    assert find_layer_violations(read_sources("rdvp")) == []


def test_modules_have_no_import_cycle():
    sources = read_sources("rdvp")
    assert set(sort_modules(sources)) >= set(sources)


@pytest.mark.parametrize(
    "statement",
    [
        "from rdvp.cli import main",
        "from rdvp.features import esm",
        "from rdvp import pipeline",
        "from rdvp import predict",
        "import rdvp",
        "import os, rdvp.network.model as model",
        "from ..network import model",
        "from .. import network",
        "def load():\n    from rdvp.data import store",
        "importlib.import_module('rdvp.report.page')",
        "from experiments import launch",
    ],
)
def test_layer_check_detects_every_form_of_import(statement):
    sources = {"rdvp.folding.example": statement, "rdvp.network.__init__": ""}
    assert len(find_layer_violations(sources)) == 1


def test_cycle_check_detects_a_cycle_within_a_package():
    sources = {"rdvp.core.a": "from rdvp.core import b", "rdvp.core.b": "from .a import name"}
    with pytest.raises(graphlib.CycleError):
        sort_modules(sources)


def test_every_imported_library_is_a_declared_dependency():
    def normalise_name(name):
        return re.sub(r"[-_.]+", "-", name).lower()

    setup = configparser.ConfigParser()
    setup.read(ROOT / "setup.cfg")
    requirements = re.findall(r"(?m)^[\w.-]+", setup["options"]["install_requires"])
    declared = set(map(normalise_name, requirements))
    available = {"rdvp", "pyrosetta", *sys.stdlib_module_names}
    for library, distributions in importlib.metadata.packages_distributions().items():
        if declared & set(map(normalise_name, distributions)):
            available.add(library)
    imported = {
        name.split(".")[0]
        for module, source in read_sources("rdvp").items()
        for name in list_imports(module, source)
    }
    assert imported - available == set()
