"""The schema of a checkpoint's `config.json`. Importing it loads no JAX.

| Key | Version 1 | Version 2 |
|---|---|---|
| `network` | the network's configuration | the same, with its input groups |
| `calibration` | null, or the weights of each regression | the same |
| `scaling` | `[sigma, slope, intercept]` | an object with those keys |
| `consults_msa` | true or false | the same |
| `inherited_from` | | null, or the checkpoint that the calibration was fitted to |
| `weights` | | the directory of the weights, relative to `config.json` |
| `step` | | null, or the training step |
"""

import dataclasses
from pathlib import Path
from typing import Any, Final, Literal

from rdvp.core.distances import Calibration, Scaling
from rdvp.formats import checkpoint_json
from rdvp.network.config import NetworkConfig

FORMAT_VERSION: Final = 2
_NETWORK_KEYS: Final = (
    *("esm", "esm_width", "residue_width", "residue_blocks", "width", "blocks", "dilations"),
    *("second_kernel", "triangle_width", "recycles", "head_width", "shared_trunk", "censored"),
    *("dropout", "precision", "rematerialise", "least_meff", "longest_whole", "stretch"),
    # From version 2. Version 1 implies the defaults.
    *("inputs", "esm_layer_count", "esm_head_count", "product_width", "max_alignment_rows"),
)
_NETWORK_FIELDS: Final = {key: key for key in _NETWORK_KEYS}
"""The field of `NetworkConfig` for each stored key of `network`."""

type CalibrationSource = Literal["own", "inherited", "absent"]


@dataclasses.dataclass(frozen=True)
class CheckpointMetadata:
    """Everything that a checkpoint stores beside its weights and its secondary part."""

    network: NetworkConfig
    calibration: Calibration | None = None
    scaling: Scaling = Scaling()
    consults_msa: bool = False
    """Whether the estimates from an alignment are multiplied by `registry.CONSULTED_MODEL`'s."""
    inherited_from: str | None = None
    """The ancestor that `calibration` and `scaling` were fitted to, if not this checkpoint."""
    weights_path: str = "weights"
    """Relative to the checkpoint directory. Several checkpoints can share one set of weights."""
    step: int | None = None
    """The number of training steps of the run that saved it."""

    @property
    def calibration_source(self) -> CalibrationSource:
        """Whether the calibration was fitted to this checkpoint, to an ancestor, or not at all."""
        if self.calibration is None:
            return "absent"
        return "own" if self.inherited_from is None else "inherited"

    def inherit_calibration(
        self, parent: CheckpointMetadata, parent_name: str
    ) -> CheckpointMetadata:
        """Returns a copy with the calibration and scaling of `parent`, if it has them."""
        if parent.calibration is None:
            return self
        return dataclasses.replace(
            self,
            calibration=parent.calibration,
            scaling=parent.scaling,
            inherited_from=parent.inherited_from or parent_name,
        )


def read_metadata(directory: Path) -> CheckpointMetadata:
    """Reads the `config.json` in `directory`, of any version up to FORMAT_VERSION."""
    return checkpoint_json.read_json(directory, _parse_metadata, FORMAT_VERSION)


def write_metadata(directory: Path, metadata: CheckpointMetadata) -> None:
    """Atomically writes the `config.json` in `directory`, in the latest version."""
    scaling = metadata.scaling
    stored = {
        "network": {key: getattr(metadata.network, f) for key, f in _NETWORK_FIELDS.items()},
        "weights": metadata.weights_path,
        "step": metadata.step,
        "calibration": _serialise_calibration(metadata.calibration),
        "scaling": {"sigma": scaling.sigma, "slope": scaling.slope, "intercept": scaling.intercept},
        "inherited_from": metadata.inherited_from,
        "consults_msa": metadata.consults_msa,
    }
    checkpoint_json.write_json(directory, stored, FORMAT_VERSION)


def _serialise_calibration(calibration: Calibration | None) -> dict[str, Any] | None:
    if calibration is None:
        return None
    return {"residue": calibration.residue, "chain": calibration.chain}


def _parse_metadata(stored: dict[str, Any]) -> CheckpointMetadata:
    if stored["format_version"] == 1:
        stored = _upgrade_version_1(stored)
    calibration, scaling = stored["calibration"], stored["scaling"]
    return CheckpointMetadata(
        network=NetworkConfig(
            **{_NETWORK_FIELDS[key]: value for key, value in stored["network"].items()}
        ),
        calibration=Calibration.from_mapping(calibration) if calibration else None,
        scaling=Scaling(*(float(scaling[key]) for key in ("sigma", "slope", "intercept"))),
        consults_msa=bool(stored["consults_msa"]),
        inherited_from=stored["inherited_from"],
        weights_path=str(stored["weights"]),
        step=stored["step"],
    )


def _upgrade_version_1(stored: dict[str, Any]) -> dict[str, Any]:
    sigma, slope, intercept = stored["scaling"]
    scaling = {"sigma": sigma, "slope": slope, "intercept": intercept}
    return stored | {"scaling": scaling, "inherited_from": None, "weights": "weights", "step": None}
