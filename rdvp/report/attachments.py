"""The files that accompany a result's page: confidence as JSON, plots and citations."""

import json
from collections.abc import Iterable, Iterator

from rdvp.core.records import Model
from rdvp.report import plots
from rdvp.report.citations import format_citations
from rdvp.report.report_data import ReportData


def generate_attachments(
    data: ReportData, methods: Iterable[str]
) -> Iterator[tuple[str, str | bytes]]:
    """Yields the name and the content of each file that applies to `data`.

    Args:
        data: The result.
        methods: The outside methods that produced it, of `esm`, `openmm`, `pyrosetta`,
            `jackhmmer`, `hhblits`, `mmseqs2` and `colabfold`.
    """
    first_number = data.first_residue_number
    cited_methods = list(methods)
    if data.models:
        cited_methods.append("viewer")
        yield "confidence.json", _format_confidence(data)
    if data.has_confidence:
        confidences = [model.confidence for model in data.models]
        yield "confidence.png", plots.plot_confidence(confidences, first_number)
    if data.restraints is not None:
        cited_methods.append("distances")
        yield "distances.png", plots.plot_restraints(data.restraints, first_number)
    if data.aligned_error is not None:
        yield "pae.png", plots.plot_aligned_error(data.aligned_error, first_number)
    if data.coverage is not None and data.has_homologues:
        yield "coverage.png", plots.plot_coverage(data.coverage, first_number)
    if data.secondary is not None:
        cited_methods.append("secondary")
    yield "citations.bib", format_citations(cited_methods)


def _format_confidence(data: ReportData) -> str:
    """Returns JSON with ColabFold's keys `plddt` and `ptm`, which are null if uncalibrated."""
    first_number = data.first_residue_number
    scores = [_get_scores(model) for model in data.models]
    content = {
        "sequence": data.sequence,
        "residue_numbers": list(range(first_number, first_number + len(data.sequence))),
        **scores[0],
        "models": scores,
    }
    return json.dumps(content) + "\n"


def _get_scores(model: Model) -> dict[str, object]:
    if model.predicted_tm is None:
        return {"plddt": None, "ptm": None}
    return {
        "plddt": model.confidence.astype(float).round(2).tolist(),
        "ptm": round(model.predicted_tm, 3),
    }
