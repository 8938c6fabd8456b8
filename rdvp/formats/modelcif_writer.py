"""Converts a `Model` to ModelCIF with the `modelcif` package."""

import io

import modelcif
import modelcif.dumper
import modelcif.model
import modelcif.protocol
from modelcif import qa_metric

from rdvp.core.records import Model


def format_model(
    model: Model, *, name: str, program: str, version: str, details: str, first_residue_number: int
) -> str:
    """Returns one data block. Author residue numbers start at `first_residue_number`."""
    structure = model.structure
    software = modelcif.Software(
        name=program,
        classification="model building",
        description="Protein structure prediction from real-valued distances",
        location=None,
        version=version or None,
    )
    codes = ["UNK" if letter == "X" else letter for letter in structure.sequence]
    entity = modelcif.Entity(codes, description=name)
    chain = modelcif.AsymUnit(entity, id="A", auth_seq_id_map=first_residue_number - 1)
    converted = modelcif.model.AbInitioModel(modelcif.Assembly([chain]), name=name)
    atoms = zip(structure.residue.tolist(), structure.names, structure.coords.tolist(), strict=True)
    for index, atom_name, xyz in atoms:
        b_factor = float(model.confidence[index])
        converted.add_atom(
            modelcif.model.Atom(
                chain, index + 1, atom_name, atom_name[0], *xyz, biso=b_factor, occupancy=1.0
            )
        )
    converted.qa_metrics.extend(_build_metrics(model, chain, software))

    protocol = modelcif.protocol.Protocol()
    protocol.steps.append(modelcif.protocol.ModelingStep(entity, converted, software=software))
    system = modelcif.System(title=name, id=name, model_details=details)
    system.model_groups.append(modelcif.model.ModelGroup([converted]))
    system.protocols.append(protocol)
    output = io.StringIO()
    modelcif.dumper.write(output, [system])
    return output.getvalue()


def _build_metrics(
    model: Model, chain: modelcif.AsymUnit, program: modelcif.Software
) -> list[qa_metric.MetricMode]:
    """Returns the metrics that `model` has. `modelcif` declares each metric as a class."""

    class LocalLddt(qa_metric.Local, qa_metric.PLDDT):
        """Predicted lDDT of the CA atom"""

        name, software = "pLDDT", program

    class MeanLddt(qa_metric.Global, qa_metric.PLDDT):
        """Mean predicted lDDT of the CA atoms"""

        name, software = "pLDDT", program

    class TmScore(qa_metric.Global, qa_metric.PTM):
        """Predicted TM-score"""

        name, software = "pTM", program

    metrics = []
    if model.confidence.any():
        metrics.append(MeanLddt(float(model.confidence.mean())))
        for number, lddt in enumerate(model.confidence.tolist(), 1):
            metrics.append(LocalLddt(chain.residue(number), lddt))
    if model.predicted_tm is not None:
        metrics.append(TmScore(model.predicted_tm))
    return metrics
