"""Data sets, splits, caches and training examples."""

import dataclasses
import logging
import shutil

import jax
import numpy as np
import pytest

from experiments.configs import esm, msa
from rdvp.core import residues
from rdvp.core.pair_geometry import compute_sequence_separation
from rdvp.core.records import CA, Structure
from rdvp.data import (
    augmentation,
    coevolution_cache,
    coupling_simulation,
    datasets,
    homologues,
    packed_dataset,
    tags,
)
from rdvp.data.esm_augmentation import EsmAugmenter
from rdvp.data.examples import Examples
from rdvp.data.feature_cache import CachedProtein, FeatureCache
from rdvp.data.protein import Entry, Protein, TemplateHit
from rdvp.data.selection import DataConfig, Selection
from rdvp.data.template_sampling import TemplateSampler
from rdvp.features import columns, esm_model
from rdvp.features.coevolution import Coevolution
from rdvp.features.esm import EsmFeatures
from rdvp.formats import models
from rdvp.geometry import measures
from rdvp.network.checkpoint_directory import Checkpoint
from rdvp.network.config import NetworkConfig
from rdvp.network.inputs import Features, assemble_inputs
from rdvp.search.mmseqs import SearchConfig
from tests import builders


def write_helix(path, sequence):
    chain = builders.build_backbone(sequence, len(sequence) * [builders.HELIX])
    path.write_text(models.format_pdb(Structure.from_backbone(chain)))


def test_homologues_share_a_group_and_a_split(tmp_path):
    rng = np.random.default_rng(0)
    for family in range(10):
        members = builders.sample_homologues(builders.sample_sequence(70, rng), 3, 0.8, rng)
        for index, sequence in enumerate(members):
            write_helix(tmp_path / f"f{family}_{index}.pdb", sequence)
    entries = datasets.list_entries(tmp_path)
    assert len({(e.name[:2], e.group, e.split) for e in entries}) == 10
    assert len({entry.group for entry in entries}) == 10
    assert sum(entry.split == "validation" for entry in entries) == 3


def test_a_file_without_a_protein_is_left_out_with_a_warning(tmp_path, caplog):
    builders.write_dataset(tmp_path, 3)
    atom = "ATOM      1  P     G A   1      50.626  49.730  50.573  1.00 10.00           P\n"
    (tmp_path / "rna.pdb").write_text(atom)
    with caplog.at_level(logging.WARNING, "rdvp"):
        assert [entry.name for entry in datasets.list_entries(tmp_path)] == ["p0", "p1", "p2"]
    assert "rna.pdb" in caplog.text


def test_further_splits_are_seeded_and_keep_groups_whole():
    entries = [Entry(str(n), 35, "train", f"g{n // 2}", False, None) for n in range(1200)]

    def list_held_out(split):
        selected = Selection(split=split).select_entries(entries)
        return {*range(1200)} - {int(entry.name) for entry in selected}

    first, second = list_held_out(1), list_held_out(2)
    assert not list_held_out(0) and first == list_held_out(1) and all(n ^ 1 in first for n in first)
    assert 140 < len(first) < 260 and 5 < len(first & second) < 70


def test_a_further_run_takes_one_chain_of_each_group_that_the_first_left_out():
    entries = [Entry(str(n), 35, "train", f"g{n // 3}", n < 6, None) for n in range(300)]
    first = Selection(chain_share=0.3).select_entries(entries)
    second = Selection(skipped_share=0.3, one_per_group=True).select_entries(entries)
    assert first[:6] == second[:6] == entries[:6]
    groups = [*{entry.group for entry in first[6:]}, *(entry.group for entry in second[6:])]
    assert sorted(groups) == sorted({entry.group for entry in entries[6:]})
    assert 20 < len(second) < 60


@pytest.mark.parametrize("module", [esm, msa])
def test_the_configs_for_fine_tuning_use_all_of_a_user_s_structures(module):
    entries = [Entry(str(n), 40 + 9 * n, "train", f"g{n}", n % 2 == 0, None) for n in range(100)]
    assert DataConfig(**module.get_config().data).select_entries(entries) == entries


def test_the_paper_s_subsamples_have_40_to_60_percent_of_the_rows():
    alignment = builders.build_coupled_alignment(20, 500, [], np.random.default_rng(0))
    subsamples = coevolution_cache.subsample_alignment(alignment, 10, 2048, shallow=False)
    assert all(200 <= s.depth <= 300 and (s.rows[0] == alignment.rows[0]).all() for s in subsamples)
    assert len({subsample.rows.tobytes() for subsample in subsamples}) == 10


def test_the_cache_follows_an_alignment_that_changes(tmp_path):
    cache, rng = FeatureCache("", tmp_path), np.random.default_rng(0)
    deep = builders.build_coupled_alignment(35, 60, [(3, 20)], rng)
    shallow = dataclasses.replace(deep, rows=deep.rows[:30])
    (keys,) = cache.fill([[Protein(builders.build_hairpin(), rows) for rows in (deep, shallow)]])
    assert [cache[key].coevolution.meff for key in keys] == [60, 30]


def test_training_reads_the_secondary_network_that_held_out_the_protein():
    checkpoint, protein = Checkpoint("msa"), Protein(builders.build_hairpin())
    model, config = checkpoint.secondary_model, DataConfig(crop_sizes=(64,))
    inputs = [Features(tags.add_tags(protein).sequence).secondary_inputs]
    (pooled,) = model.predict_profiles(inputs)
    for group in "abcdef":
        entry = Entry("p", 35, "train", group, False, lambda: protein)
        (held_out,) = model.predict_profiles(inputs, model.config.assign_fold(group))
        examples = Examples([entry], config, NetworkConfig(), checkpoint.secondary_directory)
        batch = examples.build_batch(examples.sample_spec([0]), [0])
        actual = batch.inputs.groups["secondary"][0, : len(held_out.str2), :-1]
        assert np.abs(actual - held_out.features).max() < 1e-3
        assert np.abs(actual - pooled.features).max() > 0.01


def test_all_inputs_of_an_augmented_example_refer_to_the_same_residues():
    rng = np.random.default_rng(0)
    sequence = builders.sample_sequence(60, rng)
    native = builders.build_backbone(sequence, rng.uniform(-150, -50, (60, 2)))
    rows = builders.sample_homologues(sequence, 20, 0.7, rng)
    alignment = dataclasses.replace(
        builders.build_coupled_alignment(60, 1, [], rng),
        sequence=sequence,
        rows=np.array([residues.encode_sequence(row) for row in (sequence, *rows)]),
    )
    hit = TemplateHit("p", 0, 0, "60M")
    entry = Entry(
        "p", 60, "train", "g", True, lambda: Protein(native, alignment), False, (), (hit,)
    )
    network = NetworkConfig(
        inputs=("esm_layers", "alignment", "templates", "bounds"), esm="any", max_alignment_rows=16
    )
    rates = dict(alignment_share=1.0, homologue_rate=0.5, template_rate=1.0, bounds_rate=1.0)
    examples = Examples([entry], DataConfig(crop_sizes=(32,), **rates), network, None)
    batch = examples.build_batch(examples.sample_spec([0]), range(200))
    groups, positions = batch.inputs.groups, batch.inputs.positions
    assert (groups["alignment"][:, 0] == groups["sequence"]).all()
    assert 0 < (groups["alignment"][:, -1] == columns.PADDING).mean() < 0.9
    tokens = esm_model.tokenise_sequence(residues.AMINO_ACIDS)[1:-1]
    assert (
        np.take_along_axis(groups["esm_layers"], positions + 1, 1) == tokens[groups["sequence"]]
    ).all()
    assert np.isnan(batch.atom_positions).any() and (np.diff(positions) > 1).any()

    def measure_ca(atom_positions):
        return np.linalg.norm(
            atom_positions[:, :, None, CA] - atom_positions[:, None, :, CA], axis=-1
        )

    true_distances, templates = measure_ca(batch.atom_positions), groups["templates"]
    index = templates.template_index
    errors = np.abs(measure_ca(templates.atom_positions) - true_distances)
    errors = errors[(index[:, :, None] == 0) & (index[:, None] == 0) & np.isfinite(errors)]
    assert 0.5 < (errors < 1e-3).mean() < 0.9
    example, slot = np.nonzero(groups["bounds"].max_distances)
    i, j = groups["bounds"].pairs[example, slot].T
    assert (
        0.7
        < (true_distances[example, i, j] < groups["bounds"].max_distances[example, slot]).mean()
        < 1
    )


def test_a_real_template_follows_its_alignment_through_tags():
    native, rng = builders.build_hairpin(), np.random.default_rng(1)
    entry = Entry(
        "p", 35, "train", "g", False, None, False, (), (TemplateHit("p", 2, 5, "4M1I3M2D6M"),)
    )
    tagged = tags.add_tags(Protein(native), 1, rng)
    sampler, source = TemplateSampler([entry], [native]), native.sequence
    expected = "--" + source[5:9] + "-" + source[9:12] + source[14:20] + 19 * "-"
    sequences = {sampler.sample_templates(entry, tagged, rng)[0].sequence for _ in range(20)}
    start = tagged.sequence.index(source)
    assert (start * "-" + expected).ljust(len(tagged.sequence), "-") in sequences


def test_simulated_bounds_have_the_requested_fraction_of_false_ones():
    native = builders.build_hairpin()
    bounds = augmentation.simulate_bounds(native, 10, 12.0, 0.1, np.random.default_rng(0), 12)
    distances = measures.compute_pair_map(native, "ca")
    assert sorted(distances[b.first_index, b.second_index] < 12 for b in bounds) == [False] + 9 * [
        True
    ]
    assert min(bound.second_index - bound.first_index for bound in bounds) >= 12


@pytest.mark.skipif(not shutil.which("mmseqs"), reason="MMseqs2 is not installed")
def test_a_data_set_is_aligned_resumably_and_packed_without_loss(tmp_path):
    rng, dataset, output = np.random.default_rng(0), tmp_path / "dataset", tmp_path / "alignments"
    dataset.mkdir()
    first, second = (builders.sample_sequence(80, rng) for _ in range(2))
    relative = builders.sample_homologues(first[10:], 1, 0.8, rng)[0]
    for name, sequence in {"a": first, "b": second, "c": relative}.items():
        write_helix(dataset / f"{name}.pdb", sequence)
    rows = builders.sample_homologues(first, 6, 0.7, rng)
    (database := tmp_path / "db.fasta").write_text(
        "".join(f">{n}\n{r}\n" for n, r in enumerate(rows))
    )
    entries = [
        dataclasses.replace(entry, split="train") for entry in datasets.list_entries(dataset)
    ]
    config = SearchConfig(sensitivity=4)
    homologues.write_templates(entries, output, config)
    homologues.write_alignments(entries, database, output, config, 10)
    homologues.write_alignments(entries, tmp_path / "absent", output, config, 10)

    aligned = datasets.list_entries(dataset, output)
    assert aligned[0].load().alignment.depth == 7 and aligned[1].load().alignment is None
    (hit,) = aligned[0].template_hits
    assert (hit.template_name, hit.query_start - hit.template_start) == ("c", 10)
    packed_dataset.pack_chains(aligned, tmp_path / "packed")
    packed_dataset.pack_alignments(aligned, tmp_path / "packed/alignments", 100)
    packed = datasets.list_entries(tmp_path / "packed", tmp_path / "packed/alignments")
    assert [(e.split, e.template_hits) for e in packed] == [
        (e.split, e.template_hits) for e in aligned
    ]
    actual, expected = packed[0].load(), aligned[0].load()
    np.testing.assert_array_equal(actual.alignment.rows, expected.alignment.rows)
    np.testing.assert_allclose(
        actual.native.coords[:, :4], expected.native.coords[:, :4], atol=0.006
    )


def test_a_simulated_pair_takes_the_value_of_a_donor_pair_at_a_similar_distance():
    native = builders.build_hairpin()
    distance, positions = measures.compute_pair_map(native), measures.compute_atom_positions(native)
    donor = Coevolution(None, None, None, np.dstack(4 * [distance]).astype(np.float16), None, None)
    samples, crop = coupling_simulation.collect_samples(donor, positions), np.arange(4, 33)
    maps = coupling_simulation.simulate_pair_maps(samples, positions[crop], crop, jax.random.key(0))
    simulated, true = np.asarray(maps[..., 0]), distance[np.ix_(crop, crop)]
    assert (simulated == simulated.T).all() and np.abs(simulated - true).max() > 1
    assert ((simulated < 8) == (true < 8)).mean() > 0.995


def test_esm_augmentation_replaces_only_non_local_pairs_by_a_low_confidence_donor_s():
    class Cache:
        def __getitem__(self, cached_protein):
            length = len(sequence := cached_protein.protein.sequence)
            logit = {30: 4, 20: -5, 50: -6, 60: 3}[length] + compute_sequence_separation(
                length
            ) / 128
            return Features(sequence, EsmFeatures(np.ones((length, 2)), np.dstack([logit]), logit))

    helices = (builders.build_backbone(n * "A", n * [builders.HELIX]) for n in (30, 20, 50, 60))
    proteins = [CachedProtein(Protein(helix)) for helix in helices]
    inputs = assemble_inputs(Cache()[proteins[0]], NetworkConfig(esm="any"), 32)
    augmenter, separation, fractions = (
        EsmAugmenter(proteins, Cache()),
        compute_sequence_separation(32),
        [],
    )
    for seed in range(30):
        augmented = augmenter.replace_pair_features(inputs, np.random.default_rng(seed))
        _, maps, logit = augmented.groups["esm_contacts"]
        changed = logit != inputs.groups["esm_contacts"].contact_logit
        assert (changed == changed.T).all() and (maps[..., 0] == logit).all()
        assert not changed[separation < 6].any()
        assert (logit[changed] == separation[changed] / 128 - 6).all()
        fractions.append(changed[:30, :30][separation[:30, :30] >= 16].mean())
    assert min(fractions) < 0.9 and max(fractions) == 1
    without_donor = EsmAugmenter(proteins[:2], Cache())
    assert without_donor.replace_pair_features(inputs, np.random.default_rng(0)) is inputs
