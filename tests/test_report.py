"""The verdict, the remarks, and the files that accompany the page."""

import dataclasses
import io
import json
import re
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image, ImageColor

from rdvp.report import palettes
from rdvp.report.attachments import generate_attachments
from rdvp.report.quality_summary import (
    PredictionContext,
    format_domains,
    format_verdict,
    list_remarks,
    summarise_domains,
)
from tests.report_builders import build_backbone, build_contact_list, build_data, build_model

BACKBONE = build_backbone(35)
SINGLE_SEQUENCE = PredictionContext(alignment_depth=1)
ALIGNMENT = PredictionContext(alignment_depth=50, has_homologues=True)
RESTRAINT_FILE = PredictionContext()


def get_verdict(predicted_tm, context):
    return format_verdict(build_model(BACKBONE, predicted_tm), context)


def build_contacts(*domains, bridge_count=0, first_number=1):
    """Returns random contacts within each domain, and `bridge_count` between the outer two."""
    rng = np.random.default_rng(0)
    contact = np.zeros((200, 200), np.float32)
    for indices in domains:
        contact[rng.choice(indices, 3 * len(indices)), rng.choice(indices, 3 * len(indices))] = 0.9
    contact[list(domains[0])[:bridge_count], list(domains[-1])[::-1][:bridge_count]] = 0.9
    return build_contact_list(np.maximum(contact, contact.T), first_number)


def join_remarks(models=(), context=RESTRAINT_FILE, contacts=None):
    return " ".join(list_remarks(contacts or build_contacts(range(200)), models, context))


@pytest.mark.parametrize(
    ("predicted_tm", "expected"),
    [
        (0.696, "0.70. The fold is very likely right."),
        (0.69, "0.69. The fold is probably right"),
        (0.496, "0.50. The fold is probably right"),
        (0.49, "0.49. This model is a guess"),
        (0.0, "0.00. This model is a guess"),
    ],
)
def test_verdict_follows_the_printed_tm_score(predicted_tm, expected):
    assert expected in get_verdict(predicted_tm, ALIGNMENT)


@pytest.mark.parametrize(
    ("context", "source"), [(RESTRAINT_FILE, "these restraints"), (ALIGNMENT, "this checkpoint")]
)
def test_uncalibrated_model_has_no_estimate(context, source):
    models = [build_model(BACKBONE, None)]
    assert f"no accuracy estimate for {source}" in format_verdict(models[0], context)
    assert "low confidence" not in join_remarks(models, context)


@pytest.mark.parametrize("predicted_tm", [0.3, 0.6, 0.95])
@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"calibration_parent": "esm"}, "inherited from esm"),
        ({"uncalibrated_settings": ["--head discrete"]}, "not fitted for --head discrete"),
    ],
)
def test_borrowed_calibration_is_named_and_never_confident(predicted_tm, fields, expected):
    verdict = get_verdict(predicted_tm, dataclasses.replace(ALIGNMENT, **fields))
    assert expected in verdict
    assert not re.search("likely|probably", verdict)


@pytest.mark.parametrize(
    ("predicted_tm", "context", "names_server"),
    [
        (0.3, SINGLE_SEQUENCE, True),
        (0.3, PredictionContext(alignment_depth=2, has_homologues=False), True),
        (0.6, SINGLE_SEQUENCE, False),
        (0.3, ALIGNMENT, False),
        (0.3, dataclasses.replace(SINGLE_SEQUENCE, searched=True), False),
        (None, RESTRAINT_FILE, False),
    ],
)
def test_verdict_names_server_for_unreliable_single_sequence(predicted_tm, context, names_server):
    assert ("--server" in get_verdict(predicted_tm, context)) == names_server


@pytest.mark.parametrize(
    ("clusters", "expected"),
    [((1, 1, 1), "agreement is no evidence"), ((1, 2, 1, 3), "in 2 of the 4 models")],
)
def test_model_agreement_is_not_stated_as_confirmation(clusters, expected):
    models = [build_model(BACKBONE, cluster=cluster) for cluster in clusters]
    assert expected in join_remarks(models)


def test_remarks_state_whether_the_alignment_was_used():
    ignored = dataclasses.replace(ALIGNMENT, ignored_alignment=(15.97, 16.0))
    assert re.search(r"without the alignment.* 15\.9, .* 16\.", join_remarks(context=ignored))
    assert "alignment" not in join_remarks(context=ALIGNMENT)
    assert "No homologues were given" in join_remarks(context=SINGLE_SEQUENCE)
    searched = dataclasses.replace(SINGLE_SEQUENCE, searched=True)
    assert "found no homologues" in join_remarks(context=searched)


@pytest.mark.parametrize(
    ("contacts", "expected"),
    [
        (build_contacts(range(200)), "no division"),
        (build_contacts(range(120)), "no division"),
        (build_contacts(range(90), range(90, 200)), "1–90; 91–200. How the domains lie"),
        (build_contacts(range(90), range(90, 200), bridge_count=12), "of 1–90 against 91–200"),
        (build_contacts(np.r_[0:50, 140:200], range(50, 140)), "1–50, 141–200; 51–140"),
    ],
    ids=["single", "with tail", "unconnected", "connected", "inserted"],
)
def test_remarks_state_whether_contacts_connect_the_domains(contacts, expected):
    assert expected in join_remarks(contacts=contacts)


def test_remarks_and_domains_use_the_numbering_of_a_region():
    contacts = build_contacts(np.r_[0:50, 140:200], range(50, 140), first_number=101)
    remarks = join_remarks([build_model(BACKBONE)], contacts=contacts)
    assert "101–150, 241–300; 151–240" in remarks
    assert "Residues 125–135 have low confidence" in remarks
    assert format_domains(summarise_domains(contacts)) == "101-150, 241-300; 151-240"


def test_confidence_file_lists_each_residue_of_each_model():
    data = build_data(first_number=94)
    content = json.loads(dict(generate_attachments(data, []))["confidence.json"])
    assert content["residue_numbers"] == list(range(94, 129))
    assert content["plddt"] == pytest.approx(data.models[0].confidence, abs=0.005)
    assert [model["ptm"] for model in content["models"]] == [0.8, 0.8, 0.8]


def test_uncalibrated_result_has_no_confidence_values_or_plot():
    attachments = dict(generate_attachments(build_data(predicted_tm=None), []))
    assert json.loads(attachments["confidence.json"])["plddt"] is None
    assert "confidence.png" not in attachments


def test_only_the_applicable_files_are_generated():
    complete = build_data(aligned_error=np.ones((35, 35)))
    assert set(dict(generate_attachments(complete, []))) == set(
        "confidence.json confidence.png distances.png pae.png coverage.png citations.bib".split()
    )
    minimal = build_data(model_count=0, coverage=np.ones(35, int))
    assert set(dict(generate_attachments(minimal, []))) == {"distances.png", "citations.bib"}


def locate_colour(png, colour):
    """Returns the y and the x of the pixels of `colour`, left of the legend."""
    pixels = np.asarray(Image.open(io.BytesIO(png)))[:, :-160]
    return np.nonzero((pixels == ImageColor.getrgb(colour)).all(-1))


def test_confidence_plot_draws_each_band_at_its_residues():
    png = dict(generate_attachments(build_data(), []))["confidence.png"]
    positions = [locate_colour(png, band.colour) for band in palettes.CONFIDENCE_BANDS]
    assert np.all(np.diff([x.mean() for _, x in positions]) > 0)
    assert np.all(np.diff([y.min() for y, _ in positions]) > 0)


@pytest.mark.parametrize("column", [1900, 1901, 1902, 1903])
def test_map_plot_keeps_a_single_contact_of_a_long_chain(column):
    contact = np.zeros((2000, 2000), np.float32)
    contact[101, column] = 1
    data = build_data(model_count=0, restraints=build_contact_list(contact))
    png = dict(generate_attachments(data, []))["distances.png"]
    y, x = locate_colour(png, palettes.COLOUR_RAMPS["blue"][-1])
    assert len(x) == 1 and x[0] > 5 * y[0]


def test_citations_list_the_used_methods_once():
    def list_keys(data, methods):
        bibtex = dict(generate_attachments(data, methods))["citations.bib"]
        return re.findall(r"@article\{[a-z]+\d{4}(\w+),", bibtex)

    assert list_keys(build_data(model_count=0, secondary=None), []) == ["distances"]
    methods = "esm openmm pyrosetta jackhmmer hhblits mmseqs2 colabfold".split()
    expected = "distances kmer esm2 openmm ff14sb pyrosetta hmmer pyhmmer hhsuite mmseqs2 colabfold"
    assert list_keys(build_data(), methods) == [*expected.split(), "viewer"]


def test_importing_the_report_loads_no_slow_library():
    code = (
        "import sys, rdvp.report.page, rdvp.report.attachments, rdvp.report.quality_summary;"
        "print(*{'jax', 'matplotlib', 'scipy.spatial'} & set(sys.modules))"
    )
    assert not subprocess.check_output([sys.executable, "-c", code]).strip()
