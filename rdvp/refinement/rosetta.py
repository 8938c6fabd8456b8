"""Li & Xu's protocol in PyRosetta: the potentials as constraints, L-BFGS, then FastRelax.

It is written from PyRosetta's documentation and has not been run against the package.
"""

import importlib.util
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Final

from rdvp.core.errors import RdvpError
from rdvp.core.evidence import DistanceBound
from rdvp.core.records import Backbone, Structure
from rdvp.formats import models
from rdvp.refinement.disulfides import find_disulfides

_CONSTRAINT_WEIGHT: Final = 0.2


def check_installed() -> None:
    """Raises RdvpError, with installation instructions, if PyRosetta is absent."""
    if importlib.util.find_spec("pyrosetta") is None:
        raise RdvpError(
            "PyRosetta is not installed: it needs a licence (pyrosetta.org), pip install "
            "pyrosetta-installer, and then pyrosetta_installer.install_pyrosetta() in Python; "
            "or leave out --refine to use OpenMM"
        )


class Refiner:
    """Refines backbones under the text of a constraint file.

    Create and call it in the same thread: Rosetta seeds one random generator per thread.
    """

    def __init__(self, constraints: str, seed: int) -> None:
        import pyrosetta

        pyrosetta.init(f"-mute all -constant_seed -jran {seed % 2**31}")
        self._pyrosetta: Any = pyrosetta
        self._constraints = constraints

    def __call__(self, backbone: Backbone, bounds: Sequence[DistanceBound] = ()) -> Structure:
        """Returns all heavy atoms. `bounds` select disulfides; the constraints hold the rest."""
        rosetta = self._pyrosetta.rosetta
        with tempfile.TemporaryDirectory() as directory:
            pdb_path, constraint_path = Path(directory, "model.pdb"), Path(directory, "model.cst")
            pdb_path.write_text(models.format_pdb(Structure.from_backbone(backbone)))
            pose = self._pyrosetta.pose_from_pdb(str(pdb_path))
            # This changes atom numbers, so it precedes the constraints.
            for i, j in find_disulfides(backbone, bounds):
                rosetta.core.conformation.form_disulfide(pose.conformation(), i + 1, j + 1)
            if self._constraints:  # Rosetta's reader never returns on an empty file.
                constraint_path.write_text(self._constraints)
                constraint_mover = rosetta.protocols.constraint_movers.ConstraintSetMover()
                constraint_mover.constraint_file(str(constraint_path))
                constraint_mover.add_constraints(True)
                constraint_mover.apply(pose)
            for mover in self._build_movers():
                mover.apply(pose)
            pose.dump_pdb(str(pdb_path))
            return models.parse_heavy_atoms(pdb_path.read_text(), backbone.sequence)

    def _build_movers(self) -> list[Any]:
        """Returns L-BFGS, and dual-space FastRelax as in RaptorX."""
        pyrosetta = self._pyrosetta
        scoring, protocols = pyrosetta.rosetta.core.scoring, pyrosetta.rosetta.protocols
        # The Cartesian cycles of dual-space relaxation need this function's bonded terms.
        score_function = pyrosetta.create_score_function("ref2015_cart")
        for term in ("atom_pair_constraint", "dihedral_constraint", "angle_constraint"):
            score_function.set_weight(getattr(scoring, term), _CONSTRAINT_WEIGHT)
        move_map = pyrosetta.MoveMap()
        move_map.set_bb(True)
        move_map.set_chi(True)
        move_map.set_jump(True)
        minimiser = protocols.minimization_packing.MinMover(
            move_map, score_function, "lbfgs_armijo_nonmonotone", 1e-4, True
        )
        minimiser.max_iter(1000)
        relax = protocols.relax.FastRelax(score_function, 5)
        relax.set_movemap(move_map)
        relax.max_iter(200)
        relax.dualspace(True)
        return [minimiser, relax]
