"""Searches of small local databases that the tests build."""

import gzip
import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from pyhmmer import easel, hmmer

from rdvp.core import residues
from rdvp.formats import queries
from rdvp.search import hhblits, jackhmmer
from rdvp.search.protocol import Search
from tests import builders
from tests.builders import UBIQUITIN

SEARCH_COMMAND = ("search", "u.fasta", "--database=few.fasta", "--out=out")
HAIRPIN_SEQUENCE = builders.build_hairpin().sequence


def write_database(path, homologue_count, seed=0):
    """Writes homologues with an insertion and tails, and unrelated sequences."""
    rng = np.random.default_rng(seed)
    rows = builders.sample_homologues(UBIQUITIN, homologue_count, 0.6, rng)
    records = {f"kin{seed}_{n}": f"MSS{row[:40]}WPW{row[40:]}KK" for n, row in enumerate(rows)}
    records |= {f"other{n}": builders.sample_sequence(90, rng) for n in range(30)}
    Path(path).write_text("".join(f">{name} a protein\n{row}\n" for name, row in records.items()))
    return records


@pytest.fixture(autouse=True)
def input_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("u.fasta").write_text(f">ubq\n{UBIQUITIN}\n")
    Path("two.fasta").write_text(f">hairpin\n{HAIRPIN_SEQUENCE}\n>ubq\n{UBIQUITIN}\n")
    write_database("few.fasta", 12)


def read_row_names(path):
    return re.findall(r"(?m)^>(\w+)", Path(path).read_text())


def check_alignment_of_homologues(path):
    alignment = queries.read_query(path).alignment
    assert sorted(read_row_names(path)) == [*sorted(f"kin0_{n}" for n in range(12)), "ubq"]
    assert alignment.sequence == UBIQUITIN
    assert (alignment.rows[1:, 45:70] == residues.encode_sequence(UBIQUITIN)[45:70]).mean() > 0.55


def test_jackhmmer_aligns_homologues(cli):
    assert cli(*SEARCH_COMMAND)[0] == 0
    check_alignment_of_homologues("out/ubq.a3m")


def test_search_skips_finished_files_and_preserves_others(cli):
    cli(*SEARCH_COMMAND)
    assert "skipping" in cli(*SEARCH_COMMAND)[2][-1]
    assert "another search" in cli(*SEARCH_COMMAND, "--evalue=1")[2][-1]
    assert cli(*SEARCH_COMMAND, "--evalue=1", "--overwrite")[0] == 0
    status, _, log = cli("search", "out/ubq.a3m", *SEARCH_COMMAND[2:], "--overwrite")
    assert status == 1 and "is the input" in log[-1]
    os.truncate("out/ubq.a3m", 500)
    assert "truncated" in cli(*SEARCH_COMMAND, "--evalue=1")[2][-1]
    Path("out/ubq.a3m").write_text("mine")
    assert cli(*SEARCH_COMMAND, "--overwrite")[0] == 1
    assert Path("out/ubq.a3m").read_text() == "mine"


def test_database_is_identified_by_content(cli):
    cli(*SEARCH_COMMAND)
    shutil.copy("few.fasta", "copy.fasta")
    assert "skipping" in cli("search", "u.fasta", "--database=copy.fasta", "--out=out")[2][-1]
    write_database("few.fasta", 12, seed=1)
    assert os.path.getsize("few.fasta") == os.path.getsize("copy.fasta")
    assert "another search" in cli(*SEARCH_COMMAND)[2][-1]


def test_only_a_shallow_alignment_falls_back(cli):
    write_database("deep.fasta", 450, seed=1)
    _, _, log = cli("search", "u.fasta", "--database=few.fasta", "--database=deep.fasta", "--out=a")
    steps = [line.split(":")[0] for line in log if "Meff" in line]
    assert steps == ["few.fasta, E 1e-05", "few.fasta, E 0.001", "deep.fasta, E 1e-05"]
    assert {name[:4] for name in read_row_names("a/ubq.a3m")} == {"ubq", "kin0", "kin1"}
    cli("search", "u.fasta", "--database=deep.fasta", "--database=few.fasta", "--out=b")
    assert {name[:4] for name in read_row_names("b/ubq.a3m")} == {"ubq", "kin1"}


@pytest.mark.parametrize("database", ["graded.fasta", "graded.fasta.gz"])
def test_streamed_blocks_give_the_hits_of_pyhmmers_jackhmmer(monkeypatch, database):
    """Homologues of 20% to 60% identity straddle the threshold, so E-values matter."""
    rng = np.random.default_rng(0)
    identities = np.linspace(0.2, 0.6, 60)
    rows = [builders.sample_homologues(UBIQUITIN, 1, identity, rng)[0] for identity in identities]
    text = "".join(f">s{n}\n{row}\n" for n, row in enumerate(rows))
    Path("graded.fasta").write_text(text)
    Path("graded.fasta.gz").write_bytes(gzip.compress(text.encode()))
    with easel.SequenceFile("graded.fasta", digital=True, alphabet=easel.Alphabet.amino()) as file:
        query = easel.TextSequence(name="q", sequence=UBIQUITIN).digitize(file.alphabet)
        thresholds = dict.fromkeys(("E", "incE", "incdomE"), 1e-12)
        (expected,) = hmmer.jackhmmer([query], file, max_iterations=3, cpus=1, **thresholds)
    monkeypatch.setattr(jackhmmer, "_MAX_BYTES_IN_MEMORY", 0)
    monkeypatch.setattr(jackhmmer, "_BLOCK_RESIDUES", 300)
    actual = Search([database], [1e-12]).find_homologues(UBIQUITIN)
    assert 10 < len(actual.names) < 60 and actual.names == list(expected.msa.names[1:])


def test_sequence_beyond_hmmers_limit_is_skipped_and_named(cli):
    Path("few.fasta").write_text(f">giant\n{2000 * UBIQUITIN}\n{Path('few.fasta').read_text()}")
    status, _, log = cli(*SEARCH_COMMAND)
    assert status == 0 and sum("skipping giant" in line for line in log) == 1
    check_alignment_of_homologues("out/ubq.a3m")


def test_sequence_without_homologues_gets_one_row():
    assert Search(["few.fasta"]).find_homologues(HAIRPIN_SEQUENCE).alignment.depth == 1


def test_predict_searches_first(cli):
    flags = ("--model=msa", "--until=distances")
    assert cli("predict", "u.fasta", "--database=few.fasta", "--out=a", *flags)[0] == 0
    assert json.loads(Path("a/ubq/summary.json").read_text())["alignment_depth"] == 13
    cli("predict", "a/ubq/alignment.a3m", "--out=b", *flags)
    assert Path("b/alignment/secondary.tsv").read_text() == Path("a/ubq/secondary.tsv").read_text()
    assert "settings changed: search" in cli("predict", "u.fasta", "--out=a", *flags)[2][-1]


@pytest.mark.parametrize(
    ("content", "cause"),
    [(None, "is neither"), ("", "not protein FASTA"), ("a,b\n1,2\n", "not protein FASTA")],
)
def test_bad_database_gets_one_line(cli, content, cause):
    if content is not None:
        Path("db").write_text(content)
    status, _, log = cli("search", "u.fasta", "--database=db", "--out=out")
    assert status == 1 and len(log) == 1 and cause in log[0] and not Path("out").exists()


@pytest.mark.parametrize("homologue_count", [1, 3000])
def test_truncated_compressed_database_is_refused(cli, homologue_count):
    write_database("db.fasta", homologue_count)
    content = gzip.compress(Path("db.fasta").read_bytes())
    Path("db.fasta.gz").write_bytes(content[: len(content) // 2])
    status, _, log = cli("search", "u.fasta", "--database=db.fasta.gz", "--out=out")
    assert status == 1 and "Compressed file ended" in log[-1] and not Path("out").exists()


@pytest.mark.skipif(not shutil.which("mmseqs"), reason="Debian's mmseqs2 is not installed")
def test_mmseqs_searches_a_batch_in_an_mmseqs_database(cli):
    Path("lab data").mkdir()
    subprocess.run(["mmseqs", "createdb", "few.fasta", "lab data/db", "-v", "0"], check=True)
    flags = "--out=out", "--evalue=1e-3"
    assert cli("search", "two.fasta", "--database=lab data", *flags)[0] == 0
    check_alignment_of_homologues("out/ubq.a3m")
    assert read_row_names("out/hairpin.a3m") == ["hairpin"]
    assert "skipping" in cli("search", "u.fasta", "--database=lab data/db", *flags)[2][-1]
    assert "not of protein" in cli("search", "u.fasta", "--database=lab data/db_h", *flags)[2][-1]


@pytest.mark.skipif(not shutil.which("hhblits"), reason="Debian's hhsuite is not installed")
def test_hhblits_searches_an_hh_suite_database_and_a_failure_spares_the_batch(cli, monkeypatch):
    translate = shutil.which("cstranslate") or "/usr/libexec/hhsuite/cstranslate-plain"
    Path("rows").mkdir()
    Path("hh").mkdir()
    for name, row in write_database("few.fasta", 12).items():
        Path("rows", name).write_text(f">{name}\n{row}\n")
    for command in (
        "ffindex_build -s hh/db_a3m.ffdata hh/db_a3m.ffindex rows",
        f"{translate} -f -x 0.3 -c 4 -I a3m -i hh/db_a3m -o hh/db_cs219",
    ):
        subprocess.run(command.split(), capture_output=True, check=True)
    Path("hh/db_hhm.ffdata").write_text("\0")
    Path("hh/db_hhm.ffindex").write_text("none\t0\t1\n")
    run_program, failures = hhblits.run_program, [subprocess.CompletedProcess([], -11, "", "")]
    monkeypatch.setattr(
        hhblits, "run_program", lambda command: failures.pop() if failures else run_program(command)
    )
    status, _, log = cli("search", "two.fasta", "--database=hh", "--out=out")
    assert status == 1 and "hairpin: hh/db: hhblits failed" in log[-2]
    assert os.listdir("out") == ["ubq.a3m"]
    hit_names = read_row_names("out/ubq.a3m")[1:]
    assert len(hit_names) >= 10 and all(name.startswith("kin") for name in hit_names)
    assert "skipping" in cli("search", "u.fasta", "--database=hh/db", "--out=out")[2][-1]
