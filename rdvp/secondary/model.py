"""A complete secondary-structure model: profile networks, and a k-mer model for each track."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Self

import jax
import numpy as np
from jaxtyping import Float

from rdvp.core import files
from rdvp.core.kmers import KmerModel
from rdvp.core.packing import pack_chains
from rdvp.core.secondary import ResidueProfiles
from rdvp.formats import kmers
from rdvp.secondary import chains, serialisation
from rdvp.secondary.config import ProfileConfig, read_config, write_config
from rdvp.secondary.inputs import SecondaryInputs
from rdvp.secondary.network import PackedInputs, ProfileNetwork, convert_logits


@jax.jit
def _apply_network(network: ProfileNetwork, batch: PackedInputs) -> ResidueProfiles:
    return convert_logits(network(batch))


@dataclasses.dataclass(frozen=True)
class SecondaryModel:
    """The networks and k-mer models in a checkpoint's `secondary/` directory."""

    config: ProfileConfig
    networks: dict[str, list[ProfileNetwork]]
    """For each track, the network that holds out each fold."""
    kmer_models: dict[str, KmerModel]
    """By file stem, which is the track for the model's own profiles."""

    @classmethod
    def load(cls, directory: Path) -> Self:
        """Loads a model. Raises InputError that names the faulty file."""
        config = read_config(directory)
        kmer_models = {
            track: kmers.read_model(directory / f"{track}.npz") for track in config.tracks
        }
        return cls(config, serialisation.load_networks(directory / "weights", config), kmer_models)

    def save(self, directory: Path) -> None:
        """Saves the model atomically."""
        with files.write_atomically(directory) as temporary_directory:
            write_config(temporary_directory, self.config)
            serialisation.save_networks(temporary_directory / "weights", self.networks)
            for name, model in self.kmer_models.items():
                kmers.write_model(temporary_directory / f"{name}.npz", model)

    def predict_profiles(
        self, proteins: Sequence[SecondaryInputs], fold: int | None = None
    ) -> list[ResidueProfiles]:
        """Returns the mean output of the networks, or that of the one that holds out `fold`."""
        profiles: dict[int, ResidueProfiles] = {}
        for track, indices in self._group_by_track(proteins).items():
            networks = self.networks[track] if fold is None else [self.networks[track][fold]]
            encoded = [proteins[index].encode_for_track(self.config, track) for index in indices]
            sequence_features, esm_features = zip(*encoded, strict=True)
            for packing in pack_chains(list(map(len, sequence_features)), 8, self.config.gap):
                batch = PackedInputs(
                    packing.mask, packing.pack(sequence_features), packing.pack(esm_features)
                )
                mean = self._average_outputs(networks, batch)
                str2, exposure, accessibility = map(packing.unpack, mean)
                for chain in str2:
                    profile = ResidueProfiles(str2[chain], exposure[chain], accessibility[chain])
                    profiles[indices[chain]] = profile
        return [profiles[index] for index in range(len(proteins))]

    def compute_marginals(
        self, proteins: Sequence[SecondaryInputs], profiles: Sequence[ResidueProfiles]
    ) -> list[Float[np.ndarray, "residues 13"]]:
        """Returns the STR2 probabilities after the k-mer model of each protein's track."""
        marginals: dict[int, np.ndarray] = {}
        for track, indices in self._group_by_track(proteins).items():
            track_profiles = [profiles[index].str2 for index in indices]
            track_marginals = chains.compute_marginals(self.kmer_models[track], track_profiles)
            marginals |= zip(indices, track_marginals, strict=True)
        return [marginals[index] for index in range(len(proteins))]

    def _group_by_track(self, proteins: Sequence[SecondaryInputs]) -> dict[str, list[int]]:
        indices_by_track: dict[str, list[int]] = {}
        for index, protein in enumerate(proteins):
            track = self.config.select_track(protein.profile is not None)
            indices_by_track.setdefault(track, []).append(index)
        return indices_by_track

    def _average_outputs(
        self, networks: Sequence[ProfileNetwork], batch: PackedInputs
    ) -> ResidueProfiles:
        outputs = [_apply_network(network, batch) for network in networks]
        mean = ResidueProfiles(*(np.mean(values, 0) for values in zip(*outputs, strict=True)))
        if not self.config.accessibility:
            mean.exposure[:] = 0
            mean.accessibility[:] = np.nan
        return mean
