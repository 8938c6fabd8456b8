"""The benchmark's jobs. Their inputs are written into one directory, in which they also run."""

import dataclasses
import shlex
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Final

import numpy as np

from experiments.speed import inputs, peers, timing
from rdvp.core.records import Alignment
from rdvp.data.protein import Entry

_TINY_CONFIG: Final = Path(__file__).parents[1] / "configs/tiny.py"
_TINY_PROTEIN_COUNT: Final = 12
_BATCH_SIZE: Final = 100
_MAX_CCMPRED_ROWS: Final = 5000


@dataclasses.dataclass(frozen=True)
class Job:
    """One row of the benchmark."""

    name: str
    commands: Sequence[str] = ()
    """Each has the arguments of `python -m`, and writes under `out`. Their times are added."""
    expression: str = ""
    """The same work in Python."""
    run_peer: Callable[[], str] | None = None
    prepare: Callable[[], object] | None = None
    """Makes the job's input, untimed."""
    expected_status: int = 0


class JobCatalogue:
    """Generates jobs on proteins that are cut or joined from `entries`."""

    def __init__(self, entries: Sequence[Entry], directory: Path, model: str, seed: int) -> None:
        self._entries, self._directory, self._model, self._seed = entries, directory, model, seed
        self._model_flag = f"--model={shlex.quote(model)}"
        self._rng = np.random.default_rng(seed)

    def generate_jobs(self, lengths: Sequence[int], depths: Sequence[int]) -> Iterator[Job]:
        """Yields each job after writing its input files."""
        yield Job("--help", ["rdvp predict --help"])
        (self._directory / "dna.fasta").write_text(">dna\nATGGCGTACGATCGATCGTAG\n")
        command = f"rdvp predict dna.fasta --out=out {self._model_flag}"
        yield Job("an error in the input", [command], expected_status=1)
        for length in lengths:
            alignment, native = inputs.build_family(self._entries, length, self._seed)
            inputs.write_protein(native, self._directory / f"p{length}")
            yield from self._generate_sequence_jobs(f"p{length}", f"{length} residues")
            for depth in depths:
                yield from self._generate_alignment_jobs(f"p{length}", alignment, depth)
        yield from self._generate_batch_jobs()
        yield self._build_tiny_job()

    def build_sequence(self, length: int) -> str:
        """Returns the query of the jobs on `length` residues."""
        return inputs.build_family(self._entries, length, self._seed)[0].sequence

    def _run_untimed(self, command: str) -> None:
        timing.time_module(shlex.split(command), self._directory, "cache")

    def _build_predict_job(self, file_name: str, until: str, size: str) -> Job:
        command = f"rdvp predict {file_name} --until={until} --out=out {self._model_flag}"
        expression = f"rdvp.predict({file_name!r}, model={self._model!r}, until={until!r})"
        return Job(f"predict {until}, {size}", [command], expression)

    def _generate_sequence_jobs(self, stem: str, size: str) -> Iterator[Job]:
        fasta, result = f"{stem}.fasta", f"predicted/{stem}"
        yield dataclasses.replace(
            self._build_predict_job(fasta, "distances", size),
            run_peer=partial(peers.run_transformers, self._directory, fasta, includes_loading=True),
        )
        yield self._build_predict_job(fasta, "backbone", size)
        yield self._build_predict_job(fasta, "refined", size)
        command = f"rdvp predict {fasta} --until=backbone --out=predicted {self._model_flag}"
        predict_untimed = partial(self._run_untimed, command)
        yield Job(
            f"score, {size}",
            [f"rdvp score {result} --native={stem}.pdb"],
            f"rdvp.score('{result}', '{stem}.pdb')",
            prepare=predict_untimed,
        )
        restraints = f"{result}/distances.npz"
        yield Job(
            f"fold backbone, {size}",
            [f"rdvp fold {restraints} --until=backbone --out=out"],
            f"rdvp.fold({restraints!r}, until='backbone')",
            partial(peers.run_gdfold2, self._directory, stem, restraints),
            predict_untimed,
        )
        yield Job(
            f"secondary, {size}",
            [f"rdvp secondary {fasta} --out=out {self._model_flag}"],
            f"rdvp.predict_secondary({fasta!r}, {self._model!r})",
        )

    def _generate_alignment_jobs(
        self, protein_stem: str, alignment: Alignment, depth: int
    ) -> Iterator[Job]:
        stem, size = f"{protein_stem}x{depth}", f"{len(alignment.sequence)} residues, {depth} rows"
        resized = inputs.resize_alignment(alignment, depth, self._rng)
        inputs.write_alignment(resized, self._directory / stem)
        yield self._build_predict_job(f"{stem}.a3m", "backbone", size)
        run_peer = partial(peers.run_ccmpred, self._directory, stem, protein_stem)
        yield Job(
            f"couplings, {size}",
            [f"rdvp couplings {stem}.a3m --out=out/couplings.mat"],
            f"couplings.fit_couplings(queries.read_query('{stem}.a3m').alignment)",
            run_peer if depth <= _MAX_CCMPRED_ROWS else None,
        )
        yield Job(
            f"search, {size}",
            [f"rdvp search {protein_stem}.fasta --database={stem}.db --out=out"],
            f"Search(['{stem}.db']).find_homologues({alignment.sequence!r})",
        )

    def _write_proteins(self, name: str, count: int) -> Path:
        """Writes the `count` shortest proteins into the new directory `name`."""
        directory = self._directory / name
        directory.mkdir()
        for index, entry in enumerate(self._entries[:count]):
            inputs.write_protein(entry.load().native, directory / f"b{index}")
        return directory

    def _generate_batch_jobs(self) -> Iterator[Job]:
        directory = self._write_proteins("batch", _BATCH_SIZE)
        records = [path.read_text() for path in sorted(directory.glob("*.fasta"))]
        (self._directory / "batch.fasta").write_text("".join(records))
        sequences = "open('batch.fasta').read().split()[1::2]"
        yield Job(
            f"ESM-2 features, {len(records)} sequences",
            expression=f"[index for index, _ in esm.EsmEncoder().encode_many({sequences})]",
            run_peer=partial(
                peers.run_transformers, self._directory, "batch.fasta", includes_loading=False
            ),
        )
        command = "rdvp secondary batch.fasta --model=msa"
        yield Job(f"secondary with msa, {len(records)} sequences", [f"{command} --out=out"])

        def write_profiles() -> None:
            self._run_untimed(f"{command} --out=profiles")
            for path in self._directory.glob("profiles/*/secondary.ss2"):
                path.rename(directory / f"{path.parent.name}.ss2")

        yield Job(
            f"kmers, {len(records)} proteins",
            ["rdvp kmers batch --out=out/kmers.npz"],
            "rdvp.fit_kmers('batch')",
            prepare=write_profiles,
        )

    def _build_tiny_job(self) -> Job:
        self._write_proteins("tiny", _TINY_PROTEIN_COUNT)
        config_flag = shlex.quote(f"--config={_TINY_CONFIG}")
        commands = [
            f"experiments.train {config_flag} --dataset=tiny --workdir=out/run",
            "experiments.evaluate --checkpoint=out/run --dataset=tiny --out=out/tables",
        ]
        return Job(f"tiny, from {_TINY_PROTEIN_COUNT} structures to tables", commands)
