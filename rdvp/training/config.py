"""The settings of a training run."""

import dataclasses

import numpy as np

from rdvp.core.errors import InputError
from rdvp.data.selection import DataConfig
from rdvp.network.config import NetworkConfig


@dataclasses.dataclass(frozen=True, kw_only=True)
class TrainConfig:
    """The field names are keys of `run.json` and `--config`."""

    network: NetworkConfig = NetworkConfig()
    data: DataConfig = DataConfig()
    start: str = ""
    """A shipped model or a checkpoint to fine-tune. `network` may add depth or change inputs."""
    secondary: str = ""
    """The model whose secondary part is used; by default `start`'s, or else `msa`'s."""
    seed: int = 0
    batch_size: int = 1
    """Over all devices and hosts."""
    steps: int = 8000
    """Of stage one, which fits all but sigma. Raising it later extends the run."""
    sigma_steps: int = 600
    """Of stage two, which fits sigma alone."""
    muon: bool = True
    """Whether hidden layers take Muon's orthogonal steps. False is AdamW alone, as in the paper."""
    learning_rate: float = 2e-3
    sigma_learning_rate: float = 4e-3
    rate_knots: tuple[float, ...] = (0.0, 0.02, 0.5, 1.0)
    rate_factors: tuple[float, ...] = (0.02, 1.0, 1.0, 0.0)
    """The learning rate's factor at each knot, a fraction of the stage; linear in between."""
    weight_decay: float = 0.05
    bins_weight: float = 0.7
    """Of the discrete head's loss, beside the real head's."""
    robust_loss: bool = False
    """Whether the real head takes the pseudo-Huber loss in place of the paper's squared error."""
    max_skipped_steps: int = 0
    """A step whose gradient is not finite is skipped. More than this many stop the run."""
    log_every: int = 50
    validate_every: int = 0
    """In steps. Each saved state is validated in any case."""
    validation_batches: int = 8
    validation_proteins: int = 48
    """The batches are drawn from at most this many, which bounds the cost of cached features."""
    save_every: int = 250
    keep_last: int = 3
    """How many of the latest states are kept. So are the best on validation, the end of each
    stage, and the last before the learning rate decays. 0 keeps all."""

    def __post_init__(self) -> None:
        for name in ("batch_size", "steps", "sigma_steps", "log_every", "save_every"):
            if (value := getattr(self, name)) < 1:
                raise InputError(f"{name} must be positive, got {value}")
        if len(self.rate_knots) != len(self.rate_factors):
            raise InputError("rate_knots and rate_factors must be equally long")

    @property
    def decay_start(self) -> float:
        """The fraction of a stage after which the learning rate is below its maximum."""
        return self.rate_knots[
            np.flatnonzero(np.equal(self.rate_factors, max(self.rate_factors)))[-1]
        ]

    def get_rate_factor(self, progress: float) -> float:
        """Returns the learning rate's factor after the fraction `progress` of a stage."""
        return float(np.interp(progress, self.rate_knots, self.rate_factors))

    def get_batch_size(self, crop_size: int) -> int:
        """Returns the number of examples in a batch of `crop_size`."""
        pair_count = self.batch_size * crop_size**2
        return self.batch_size * max(1, round(self.data.pairs_per_batch / pair_count))
