"""A checkpoint directory, read on demand. JAX is imported only when weights are loaded."""

import dataclasses
import functools
import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from rdvp.core import files
from rdvp.core.distances import Calibration, Scaling
from rdvp.network import registry
from rdvp.network.checkpoint_metadata import CalibrationSource, CheckpointMetadata, read_metadata
from rdvp.secondary.config import ProfileConfig, read_config

if TYPE_CHECKING:
    from rdvp.network.model import Network
    from rdvp.secondary.model import SecondaryModel


class Checkpoint:
    """A shipped model, a checkpoint directory, or a work directory that contains one.

    Each file is read at most once. On a checkpoint of secondary structure alone, the attributes
    of the distance network raise InputError. Loaded weights are shared by all instances with
    the same directory and content.
    """

    def __init__(self, name: files.PathLike, metadata: CheckpointMetadata | None = None) -> None:
        """`metadata`, if given, overrides the stored one in all but the network's weights."""
        self.name = os.fspath(name)
        self._model = name  # A Path is never the name of a shipped model.
        self._metadata_override = metadata

    def __repr__(self) -> str:
        return f"Checkpoint({self.name!r})"

    def validate(self) -> None:
        """Raises InputError unless both configurations, and the consulted one's, can be read."""
        _ = self.metadata, self.secondary_config
        if self.consulted:
            self.consulted.validate()

    @functools.cached_property
    def directory(self) -> Path:
        """The absolute path of the directory that contains `config.json`."""
        return registry.locate_checkpoint(self._model)

    @functools.cached_property
    def metadata(self) -> CheckpointMetadata:
        """The content of `config.json`."""
        return self._metadata_override or read_metadata(self.directory)

    @property
    def calibration(self) -> Calibration | None:
        """The regressions that predict a model's accuracy, or None."""
        return self.metadata.calibration

    @property
    def calibration_source(self) -> CalibrationSource:
        """`own`, `inherited` or `absent`."""
        return self.metadata.calibration_source

    @property
    def weights_directory(self) -> Path:
        """The directory of the distance network's weights, which may be another checkpoint's."""
        return (self.directory / self.metadata.weights_path).resolve()

    @functools.cached_property
    def digest(self) -> str:
        """Identifies the content of all files: metadata, weights and the secondary part."""
        return registry.compute_checkpoint_digest(self.directory, self.metadata.weights_path)

    @functools.cached_property
    def uncalibrated_digest(self) -> str:
        """Identifies all that determines the unscaled estimates. Calibration preserves it."""
        weight_paths = filter(Path.is_file, sorted(self.weights_directory.rglob("*")))
        return files.compute_digest(
            repr(dataclasses.astuple(self.metadata.network)).encode(),
            *(path.read_bytes() for path in weight_paths),
            self.secondary_digest.encode(),
            self.consulted.uncalibrated_digest.encode() if self.consulted else b"",
        )

    @functools.cached_property
    def consulted(self) -> Checkpoint | None:
        """The checkpoint that also reads each alignment, if the metadata has `consults_msa`."""
        return Checkpoint(registry.CONSULTED_MODEL) if self.metadata.consults_msa else None

    @functools.cached_property
    def network(self) -> Network:
        """The distance network."""
        return _load_network(self.directory, self.digest)

    @property
    def reads_templates(self) -> bool:
        """Whether the network has the `templates` input."""
        return "templates" in self.metadata.network.inputs

    def reads_alignment(self, meff: float) -> bool:
        """Whether an alignment of `meff` effective sequences is deep enough to be an input."""
        return bool(meff >= self.metadata.network.least_meff)

    @functools.cached_property
    def secondary_directory(self) -> Path:
        """The absolute path of the secondary-structure part."""
        return registry.locate_checkpoint(self._model, registry.SECONDARY_DIRECTORY)

    @functools.cached_property
    def secondary_config(self) -> ProfileConfig:
        """The configuration of the profile networks."""
        return read_config(self.secondary_directory)

    @functools.cached_property
    def secondary_digest(self) -> str:
        """Identifies the content of the secondary-structure part."""
        return registry.compute_checkpoint_digest(self.secondary_directory)

    @functools.cached_property
    def secondary_model(self) -> SecondaryModel:
        """The profile networks and their k-mer models."""
        return _load_secondary_model(self.secondary_directory, self.secondary_digest)

    def get_kmer_path(self, has_homologues: bool) -> Path:
        """Returns the file of the k-mer model that decodes an input with or without homologues."""
        track = self.secondary_config.select_track(has_homologues)
        return self.secondary_directory / f"{track}.npz"


def collect_digests(checkpoints: Sequence[Checkpoint]) -> list[str]:
    """Returns the digest of each checkpoint, and then the consulted one's if any consults it."""
    consulted = {c.consulted.digest for c in checkpoints if c.consulted}
    return [*(checkpoint.digest for checkpoint in checkpoints), *consulted]


def average_calibrations(checkpoints: Sequence[Checkpoint]) -> Calibration | None:
    """Returns the mean of each regression's weights, or None if a checkpoint is uncalibrated."""
    calibrations = [dataclasses.asdict(c.calibration) for c in checkpoints if c.calibration]
    if len(calibrations) < len(checkpoints):
        return None
    return Calibration.from_mapping(
        {key: np.mean([weights[key] for weights in calibrations], 0) for key in Calibration.SIZES}
    )


def average_scalings(checkpoints: Sequence[Checkpoint]) -> Scaling:
    """Returns the mean of the checkpoints' scalings."""
    scalings = [checkpoint.metadata.scaling for checkpoint in checkpoints]
    return Scaling(*np.mean(scalings, 0).tolist())


# `digest` is part of each cache key, so that a modified directory is loaded again.
@functools.lru_cache(maxsize=8)
def _load_network(directory: Path, digest: str) -> Network:
    from rdvp.network import serialisation

    return serialisation.load_network(directory)


@functools.lru_cache(maxsize=8)
def _load_secondary_model(directory: Path, digest: str) -> SecondaryModel:
    from rdvp.secondary.model import SecondaryModel

    return SecondaryModel.load(directory)
