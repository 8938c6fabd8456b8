"""The architecture of a network, and the input groups that it reads."""

import dataclasses
from typing import Final

from rdvp.core.errors import InputError

HEADS: Final = ("real", "discrete")
PAPER_INPUTS: Final = ("profile", "couplings", "secondary")
"""The input groups of Li & Xu's network."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class NetworkConfig:
    """The defaults are a small network on the paper's features."""

    inputs: tuple[str, ...] = PAPER_INPUTS
    """The groups of `rdvp.network.inputs` that are read beside the sequence."""
    esm: str = ""
    """The ESM-2 model that the `esm_` groups read. If it is empty, they are left out."""
    esm_width: int = 0
    esm_layer_count: int = 33
    esm_head_count: int = 20
    """In each layer."""
    residue_width: int = 96
    residue_blocks: int = 2
    product_width: int = 32
    """Channels of the outer product that joins the residue features into pairs."""
    width: int = 64
    blocks: int = 8
    dilations: tuple[int, ...] = (1, 3)
    """They repeat through the blocks."""
    second_kernel: int = 1
    """The size of each block's second convolution. The paper's is 3."""
    triangle_width: int = 16
    """Channels of each block's triangle product. The paper has none."""
    recycles: int = 0
    """How often the blocks run again, on the input and their own last output."""
    head_width: int = 96
    shared_trunk: bool = True
    """False gives each head a trunk of its own, as in the paper."""
    censored: bool = True
    """False regresses the capped distance itself, as in the paper."""
    dropout: float = 0.3
    """Of the ESM-2 embedding."""
    precision: str = "float32"
    """Of the pair features in training. Parameters are float32, and so is prediction."""
    rematerialise: bool = False
    """Whether the backward pass recomputes each block, which saves memory."""
    max_alignment_rows: int = 1024
    """The `alignment` group reads a random subset of a deeper alignment."""
    least_meff: float = 0.0
    """In prediction, the `couplings` of an alignment of a lower Meff are not read."""
    longest_whole: int = 512
    """A longer chain is read in tiles. Far beyond the training crops, accuracy collapses."""
    stretch: int = 176
    """A tile is two segments of up to this many residues."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "dilations", tuple(self.dilations))
        object.__setattr__(self, "inputs", tuple(self.inputs))
        if self.precision not in ("float32", "bfloat16"):
            raise InputError(f"precision must be float32 or bfloat16, got {self.precision!r}")
        if min(self.width, self.residue_width, self.head_width, *self.dilations) < 1:
            raise InputError("width, residue_width, head_width and dilations must be positive")
        if min(self.blocks, self.residue_blocks, self.triangle_width, self.recycles) < 0:
            raise InputError("blocks, residue_blocks, triangle_width and recycles must be >= 0")
        if not 0 < self.stretch <= self.longest_whole:
            raise InputError(
                f"stretch must be between 1 and longest_whole={self.longest_whole}, "
                f"got {self.stretch}"
            )

    @property
    def input_groups(self) -> tuple[str, ...]:
        """The names of all groups that the network has weights for.

        An `esm` model that no listed group reads is read through `esm_contacts`.
        """
        esm_groups = [name for name in self.inputs if name.startswith("esm_")]
        other_groups = [name for name in self.inputs if name not in (*esm_groups, "sequence")]
        return "sequence", *other_groups, *((esm_groups or ["esm_contacts"]) if self.esm else [])

    @property
    def reads_coevolution(self) -> bool:
        """Whether a group needs `features.coevolution`, directly or through the profile."""
        return bool(set(PAPER_INPUTS).intersection(self.inputs))

    def find_incompatible_fields(self, start: NetworkConfig) -> list[str]:
        """Returns the fields that keep this network from loading the weights of `start`."""
        free = {"inputs", "dropout", "precision", "rematerialise", "recycles"}
        free |= {"max_alignment_rows", "least_meff", "longest_whole", "stretch"}
        for name in ("blocks", "residue_blocks"):
            if getattr(self, name) > getattr(start, name):
                free.add(name)
        if not (self.esm and start.esm):
            free |= {"esm", "esm_width", "esm_layer_count", "esm_head_count"}
        names = [field.name for field in dataclasses.fields(self) if field.name not in free]
        return [name for name in names if getattr(self, name) != getattr(start, name)]
