"""Which proteins of a data set are trained on, and how often their evidence is shown."""

import dataclasses
from collections.abc import Sequence

from rdvp.core.errors import InputError
from rdvp.core.limits import WINDOW_LENGTH
from rdvp.data import coevolution_cache, datasets, tags
from rdvp.data.feature_cache import CachedProtein, FeatureCache
from rdvp.data.protein import Entry, Protein


@dataclasses.dataclass(frozen=True, kw_only=True)
class Selection:
    """The field names are keys of `run.json` and `--config`."""

    min_length: int = 25
    max_length: int = WINDOW_LENGTH
    """Of a family: a protein with an alignment."""
    max_chain_length: int = WINDOW_LENGTH
    """Of a chain: a protein without one."""
    chain_share: float = 1.0
    """The fraction of the chains that is used, to bound the cost of ESM-2 features."""
    skipped_share: float = 0.0
    """The `chain_share` of an earlier run, whose chains are then left out."""
    one_per_group: bool = False
    """Whether one random chain represents each group, which gives more folds for the cost."""
    split: int = 0
    """From 1 up, the seed of a further `split_share` of the groups to hold out. The members
    of an ensemble then differ in their data, and still share one validation split."""
    split_share: float = 1 / 6
    subsamples: int = 2
    """The number of cached row subsamples of each alignment."""
    most_rows: int = 512
    """Of a cached subsample."""
    shallow: bool = True
    """Whether the subsamples range from all rows to few, in place of the paper's 40 to 60%."""

    def is_held_out(self, entry: Entry) -> bool:
        """Whether `split` holds out the entry's group."""
        if not self.split:
            return False
        return datasets.hash_to_unit_interval(entry.group, -self.split) < self.split_share

    def has_allowed_length(self, entry: Entry) -> bool:
        """Whether the entry is within the length limits."""
        max_length = self.max_length if entry.has_alignment else self.max_chain_length
        return self.min_length <= entry.length <= max_length

    def select_entries(self, entries: Sequence[Entry]) -> list[Entry]:
        """Returns the entries to train on. Raises InputError if there are none."""
        allowed = [
            entry
            for entry in entries
            if entry.split == "train"
            and self.has_allowed_length(entry)
            and not self.is_held_out(entry)
        ]
        chains = sorted(
            (datasets.hash_to_unit_interval(entry.name), entry.name, entry.group)
            for entry in allowed
            if not entry.has_alignment
        )
        if self.one_per_group:
            chains = list({chain[-1]: chain for chain in reversed(chains)}.values())
        names = {name for key, name, _ in chains if self.skipped_share <= key < self.chain_share}
        if not (selected := [e for e in allowed if e.has_alignment or e.name in names]):
            raise InputError("the data set has no training protein within the config's limits")
        return selected

    def cache_entries(
        self, entries: Sequence[Entry], cache: FeatureCache
    ) -> list[list[CachedProtein]]:
        """Fills the cache with each family's subsamples, and each chain with or without tags."""
        return cache.fill(map(self._list_subsamples, entries), len(entries))

    def load(
        self, entries: Sequence[Entry], cache: FeatureCache
    ) -> list[tuple[Entry, list[CachedProtein]]]:
        """Returns each selected entry with its result of `cache_entries`."""
        selected = self.select_entries(entries)
        return list(zip(selected, self.cache_entries(selected, cache), strict=True))

    def _list_subsamples(self, entry: Entry) -> list[Protein]:
        protein = entry.load()
        if protein.alignment is None:
            return [tags.add_tags(protein)]
        alignments = coevolution_cache.subsample_alignment(
            protein.alignment, self.subsamples, self.most_rows, self.shallow
        )
        return [dataclasses.replace(protein, alignment=alignment) for alignment in alignments]


@dataclasses.dataclass(frozen=True, kw_only=True)
class DataConfig(Selection):
    """The training examples of a distance network."""

    alignment_share: float = 0.25
    """The fraction of the examples that is drawn from the proteins with an alignment."""
    hide_alignment: float = 0.15
    """The fraction of those in which the `couplings` group is hidden."""
    hide_profile: float = 0.6
    hide_esm: float = 0.0
    """The fraction of the batches with an `alignment` in which `esm_layers` is hidden."""
    simulate: bool = False
    """Whether a chain whose profile is shown gets simulated `couplings` with it."""
    doubt_esm: float = 0.0
    """The fraction of the examples with other evidence in which ESM-2's features are degraded."""
    homologue_rate: float = 0.0
    """How often a close homologue replaces the query. It needs uncached input groups."""
    template_rate: float = 0.18
    bounds_rate: float = 0.12
    """The fractions of the examples that have `templates` and `bounds`, if those are read."""
    crop_sizes: tuple[int, ...] = (64, 96, 128, 160)
    """A batch is cropped or padded to one of them. Each costs one compilation."""
    pairs_per_batch: int = 0
    """If positive, `batch_size` is multiplied until a batch has about this many residue pairs."""
    pairs_per_residue: int = 32
    """The heads are trained on a sample of this many pairs."""

    def __post_init__(self) -> None:
        if min(*self.crop_sizes, self.subsamples, self.pairs_per_residue, self.most_rows - 1) < 1:
            raise InputError(
                "crop_sizes, subsamples and pairs_per_residue must be positive, and most_rows >= 2"
            )
