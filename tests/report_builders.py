"""Synthetic inputs of the report, which need no network and no folding."""

import dataclasses

import numpy as np
from scipy.spatial.distance import cdist

from rdvp.core.distances import ContactList, Distances
from rdvp.core.estimates import Estimate
from rdvp.core.records import CA, CB, Backbone, Model, Structure
from rdvp.core.secondary import Secondary
from rdvp.formats.models import ModelHeader, format_pdb
from rdvp.report.report_data import ReportData
from tests import builders

MARKUP = "</script><!--<img/src=x/onerror=alert(1)><b>\"é'&amp;{0}"
"""A name that a page would run or alter unless it treats it as text."""


def compute_beta_distances(backbone):
    """Returns the CB-CB distances, with CA for glycine."""
    atoms = [CA if letter == "G" else CB for letter in backbone.sequence]
    coords = backbone.coords[range(len(atoms)), atoms]
    return cdist(coords, coords)


def build_backbone(length):
    """Returns rigid copies of the hairpin on a grid, cut to `length` residues."""
    hairpin = builders.build_hairpin()
    copy_count = -(-length // len(hairpin.sequence))
    offsets = [25 * np.array([n % 4, n // 4 % 3, n // 12]) for n in range(copy_count)]
    coords = np.concatenate([hairpin.coords + offset for offset in offsets], dtype=np.float32)
    return Backbone((copy_count * hairpin.sequence)[:length], coords[:length])


def build_contact_list(contact, first_number=1):
    """Returns a list of contacts under 8 Å with the probabilities `contact`."""
    distance_range = np.zeros_like(contact), np.full_like(contact, 8)
    sequence = build_backbone(len(contact)).sequence
    return ContactList(sequence, contact, *distance_range, first_residue_number=first_number)


def build_model(backbone, predicted_tm=0.8, cluster=1):
    """Returns a model whose confidence falls from 95 to 30, or is 0 without `predicted_tm`."""
    confidence = np.linspace(95, 30, len(backbone.sequence)) * (predicted_tm is not None)
    return Model(Structure.from_backbone(backbone), -100.0, cluster, confidence, predicted_tm)


def build_data(length=35, first_number=1, predicted_tm=0.8, model_count=3, **fields):
    """Returns a `ReportData` in which each further model is scaled by 3% more along x."""
    rng = np.random.default_rng(0)
    backbone = build_backbone(length)
    mean = compute_beta_distances(backbone) + rng.uniform(0, 1, (length, length))
    sigma = rng.uniform(0.2, 3, (length, length))
    estimate = Estimate(np.minimum(mean, 20).astype(np.float32), sigma.astype(np.float32))
    scaled_backbones = [
        dataclasses.replace(backbone, coords=backbone.coords * np.float32([1 + 0.03 * n, 1, 1]))
        for n in range(model_count)
    ]
    models = [build_model(chain, predicted_tm) for chain in scaled_backbones]
    header = ModelHeader("protein", first_residue_number=first_number)
    probabilities = rng.dirichlet(np.ones(13), length)
    defaults = {
        "name": "protein",
        "title": "protein",
        "sequence": backbone.sequence,
        "first_residue_number": first_number,
        "verdict": "The verdict." if models else None,
        "restraints": Distances.from_estimates(backbone.sequence, {"cb": estimate}),
        "secondary": Secondary(backbone.sequence, length * "H", probabilities, mean[0], None),
        "coverage": rng.integers(1, 500, length),
        "models": models,
        "pdb_texts": [format_pdb(model.structure, model.confidence, header) for model in models],
    }
    return ReportData(**defaults | fields)
