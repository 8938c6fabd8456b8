"""The PyRosetta back end, against a test double that has only the documented calls."""

import importlib.machinery
import importlib.util
import sys
import threading
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from rdvp.core.records import Model, Structure
from rdvp.folding import native
from rdvp.formats import models, structures
from rdvp.metrics.models import compute_model_scores
from rdvp.pipeline import refining
from rdvp.pipeline.settings import Settings
from rdvp.refinement import packing, rosetta
from tests import builders
from tests.test_refinement import TURN

NATIVE = builders.build_hairpin()
IS_INSTALLED = importlib.util.find_spec("pyrosetta") is not None


def refine_native():
    model = Model(Structure.from_backbone(NATIVE), 0.0, 1, np.zeros(35), None)
    settings, distances = Settings(refine="pyrosetta", seed=7), native.derive_distances(NATIVE)
    (refined,), failures = refining.refine_models([model], distances, settings)
    assert not failures and "CZ" in refined.structure.names
    return refined


@pytest.fixture
def events(monkeypatch):
    """Installs the double. Returns its `init`, `form_disulfide` and `apply` calls, in order."""
    log = []

    def build_mock(name, arguments=(), **signatures):
        """Each method accepts exactly the listed types, and records its calls."""
        mock = SimpleNamespace(name=name, arguments=arguments, calls={})

        def build_method(method_name, types):
            def call(*values):
                assert tuple(map(type, values)) == types, (name, method_name, values)
                mock.calls.setdefault(method_name, []).append(values)
                if method_name == "apply":
                    record_event(mock)
                if method_name == "constraint_file":
                    mock.text = Path(values[0]).read_text()

            return call

        vars(mock).update({key: build_method(key, types) for key, types in signatures.items()})
        return mock

    def record_event(mock):
        mock.thread = threading.get_ident()
        log.append(mock)

    def pose_from_pdb(path):
        text = models.format_pdb(packing.pack_side_chains(structures.read_backbone(path)))
        return SimpleNamespace(
            conformation=lambda: "conformation",
            dump_pdb=lambda output_path: Path(output_path).write_text(text),
        )

    mock_type = (SimpleNamespace,)
    protocols = SimpleNamespace(
        constraint_movers=SimpleNamespace(
            ConstraintSetMover=lambda: build_mock(
                "constraints", constraint_file=(str,), add_constraints=(bool,), apply=mock_type
            )
        ),
        minimization_packing=SimpleNamespace(
            MinMover=lambda move_map, score, method, tolerance, use_lists: build_mock(
                "minimise", (move_map, score, method), max_iter=(int,), apply=mock_type
            )
        ),
        relax=SimpleNamespace(
            FastRelax=lambda score, repeats: build_mock(
                "relax",
                (score, repeats),
                set_movemap=mock_type,
                max_iter=(int,),
                dualspace=(bool,),
                apply=mock_type,
            )
        ),
    )
    core = SimpleNamespace(
        scoring=SimpleNamespace(atom_pair_constraint=1, dihedral_constraint=2, angle_constraint=3),
        conformation=SimpleNamespace(
            form_disulfide=lambda *arguments: record_event(build_mock("disulfide", arguments))
        ),
    )
    module = SimpleNamespace(
        __spec__=importlib.machinery.ModuleSpec("pyrosetta", None),
        init=lambda options: record_event(build_mock("init", (options,))),
        pose_from_pdb=pose_from_pdb,
        create_score_function=lambda name: build_mock(name, set_weight=(int, float)),
        MoveMap=lambda: build_mock("move_map", set_bb=(bool,), set_chi=(bool,), set_jump=(bool,)),
        rosetta=SimpleNamespace(core=core, protocols=protocols),
    )
    monkeypatch.setitem(sys.modules, "pyrosetta", module)
    return log


def test_the_calls_follow_the_protocol_of_the_paper_in_one_thread(events):
    refine_native()
    init, constraints, minimise, relax = events
    assert len({event.thread for event in events}) == 1
    assert init.arguments[0].endswith("-constant_seed -jran 7")
    constraint_types = {line.split()[0] for line in constraints.text.splitlines()}
    assert constraint_types == {"AtomPair", "Angle", "Dihedral"}
    move_map, score, method = minimise.arguments
    assert method.startswith("lbfgs") and move_map.calls["set_bb"] == [(True,)]
    assert score.name == "ref2015_cart"
    assert {term for term, _ in score.calls["set_weight"]} == {1, 2, 3}
    assert relax.arguments == (score, 5) and relax.calls["set_movemap"] == [(move_map,)]
    assert relax.calls["dualspace"] == [(True,)]


def test_disulfides_are_formed_and_an_empty_constraint_file_is_not_loaded(events):
    rosetta.Refiner("", seed=0)(TURN)
    assert [event.name for event in events] == ["init", "disulfide", "minimise", "relax"]
    assert events[1].arguments == ("conformation", 2, 5)


@pytest.mark.skipif(IS_INSTALLED, reason="PyRosetta is installed")
def test_a_missing_installation_is_reported_before_any_work(cli, tmp_path):
    status, _, log = cli("predict", "unread.fasta", "--out", tmp_path, "--refine=pyrosetta")
    assert status == 1 and len(log) == 1
    assert "PyRosetta is not installed" in log[0] and "pyrosetta-installer" in log[0]


@pytest.mark.skipif(not IS_INSTALLED, reason="PyRosetta is not installed")
def test_the_real_package_keeps_the_fold():
    assert compute_model_scores(refine_native().structure.backbone, NATIVE)["rmsd"] < 2
