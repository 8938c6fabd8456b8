"""Batches: the table, the parts of a cluster array, and interrupted runs."""

import csv
import errno
import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import rdvp
from rdvp.core.records import Structure
from rdvp.features import esm_hub, esm_variants
from rdvp.formats import models
from rdvp.pipeline import result_directory
from rdvp.pipeline.predictor import Predictor
from rdvp.pipeline.runner import Pipeline
from tests import builders

COMMAND = ("predict", "b.fa", "--out=out", "--model=msa", "--until=distances")
NAMES = [f"p{n}" for n in range(6)]
HAIRPIN = builders.build_hairpin()


def write_batch(names, seed=0):
    rng = np.random.default_rng(seed)
    records = (f">{name} text\n{builders.sample_sequence(30, rng)}\n" for name in names)
    Path("b.fa").write_text("".join(records), encoding="utf-8")


@pytest.fixture(autouse=True)
def batch_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_batch(NAMES)


def read_table():
    with open("out/proteins.tsv", encoding="utf-8") as file:
        return list(csv.DictReader(file, delimiter="\t"))


def read_column(column):
    return {row["name"]: row[column] for row in read_table()}


def list_results():
    """Also asserts that every visible directory is complete."""
    directories = sorted(Path("out").glob("[!.]*/"))
    for directory in directories:
        file_names = result_directory.read_summary(directory)["files"]
        assert all((directory / name).stat().st_size for name in file_names)
    return [directory.name for directory in directories]


def read_modification_times():
    return {name: Path("out", name, "summary.json").stat().st_mtime_ns for name in list_results()}


def start_process(*flags):
    command = [sys.executable, "-m", "rdvp", *COMMAND, *flags]
    # A suite that runs in the background ignores SIGINT, and a child would inherit that.
    previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    process = subprocess.Popen(command, stderr=subprocess.PIPE, text=True)
    signal.signal(signal.SIGINT, previous_handler)
    return process


def raise_in_second_prediction(monkeypatch, error_type):
    predict, call_indices = Predictor.predict, iter(range(99))

    def predict_or_raise(*arguments):
        if next(call_indices) == 1:
            raise error_type
        return predict(*arguments)

    monkeypatch.setattr(Predictor, "predict", predict_or_raise)


def test_unusual_names_get_distinct_directories_and_are_not_formulas(cli):
    names = ["sp|P0CG48|UBC_HUMAN", "../x", "x", 300 * "a", 301 * "a", "=1+1", "nul"]
    write_batch([*names, "proteins.tsv", "index.html", "/etc/x"])
    assert cli(*COMMAND)[0] == 0
    assert len(list_results()) == 10 and sorted(os.listdir()) == ["b.fa", "out"]
    directories = {row["record"]: row["name"] for row in read_table()}
    assert directories["'=1+1"] == "1_1" and directories[names[0]] == "sp_P0CG48_UBC_HUMAN"
    assert directories["nul"] == "nul_"


def test_table_has_confidence_errors_and_reference_scores(cli):
    Path("b.fa").write_text(f">bad\nMK\n>a\n{HAIRPIN.sequence}\n>b\n{11 * 'AEK'}\n")
    Path("design.pdb").write_text(models.format_pdb(Structure.from_backbone(HAIRPIN)))
    command = *COMMAND[:-1], "--until=backbone", "--decoys=1"
    status, _, log = cli(*command)
    first_row, _, bad_row = read_table()
    (model,) = result_directory.read_summary(Path("out/a"))["models"]
    assert float(first_row["predicted_tm"]) == model["predicted_tm"]
    assert first_row["status"] == "finished" and "TM-score" in first_row["verdict"]
    assert status == 1 and "record bad" in bad_row["status"] and log[-1] == "1 of 3 proteins failed"
    assert any("100%" in line and "<" in line for line in log)
    assert "a/report.html" in Path("out/index.html").read_text()

    modification_times = read_modification_times()
    assert "none.pdb: cannot be read" in cli(*command, "--reference=none.pdb")[2][-1]
    cli(*command, "--reference=design.pdb")
    (expected,) = rdvp.score("out/a", "design.pdb")["models"]
    assert read_modification_times() == modification_times
    assert float(read_column("reference_tm")["a"]) == pytest.approx(expected["tm"], abs=1e-3)
    assert float(read_column("reference_rmsd")["a"]) == pytest.approx(expected["rmsd"], abs=0.01)
    assert 0 < float(read_column("reference_tm")["b"]) < 1


@pytest.mark.parametrize("name", ["proteins.tsv", "index.html"])
def test_predict_preserves_user_table(cli, name):
    write_batch(NAMES[:2])
    Path("out").mkdir()
    Path("out", name).write_text("mine")
    assert cli(*COMMAND)[0] == 0 and Path("out", name).read_text() == "mine"


def test_table_does_not_list_outdated_results_as_finished(cli):
    write_batch(NAMES[:3])
    cli(*COMMAND)
    lines = Path("b.fa").read_text().splitlines()
    lines[1], lines[3] = lines[1][1:], "MK"
    Path("b.fa").write_text("\n".join(lines))
    assert cli(*COMMAND)[0] == 1
    statuses = read_column("status")
    assert len(read_table()) == 3 and statuses["p1"].startswith("error")
    assert (statuses["p0"], statuses["p2"]) == ("outdated", "finished")


def test_interrupted_overwrite_resumes(cli, monkeypatch):
    write_batch(NAMES[:3])
    cli(*COMMAND)
    write_batch(NAMES[:3], seed=1)
    raise_in_second_prediction(monkeypatch, KeyboardInterrupt)
    assert cli(*COMMAND, "--overwrite")[0] == 130
    assert read_column("status") == {"p0": "finished", "p1": "outdated", "p2": "outdated"}
    before = read_modification_times()
    assert cli(*COMMAND, "--overwrite")[0] == 0
    after = read_modification_times()
    assert [before[name] == after[name] for name in NAMES[:3]] == [True, False, False]
    assert set(read_column("status").values()) == {"finished"}


@pytest.mark.parametrize("first_part", [0, 1])
def test_parts_of_an_array_do_each_protein_once(cli, first_part):
    for index in range(3):
        assert cli(*COMMAND, f"--part={first_part + index}/3")[0] == 0
        assert len(list_results()) == 2 * (index + 1) and len(read_table()) == 6
    assert set(read_column("status").values()) == {"finished"}
    assert all(cli(*COMMAND, f"--part={part}")[0] == 2 for part in ("4/3", "1/0", "1", "a/b"))


def test_concurrent_jobs_on_the_same_proteins_succeed():
    write_batch([f"p{n}" for n in range(20)])
    processes = [start_process(), start_process()]
    logs = [process.communicate()[1] for process in processes]
    assert [process.returncode for process in processes] == [0, 0], logs
    assert len(list_results()) == len(read_table()) == 20


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_same_command_finishes_a_batch_after_a_signal(cli, signal_number):
    write_batch(names := [f"p{n:02}" for n in range(20)])
    process = start_process()
    next(line for line in process.stderr if "saved" in line)
    process.send_signal(signal_number)
    log = process.communicate()[1]
    assert "Traceback" not in log and "leaked" not in log and process.returncode != 0
    before = read_modification_times()
    assert 0 < len(before) < len(names)
    assert cli(*COMMAND)[0] == 0 and list_results() == names
    assert before.items() < read_modification_times().items()
    assert not list(Path("out").glob(".*"))


def test_full_disk_names_the_path_and_leaves_no_partial_result(cli, monkeypatch):
    write_text = Path.write_text

    def write_until_full(path, *content, **options):
        if path.parent.name == "p2" and path.name == "report.html":
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return write_text(path, *content, **options)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "write_text", write_until_full)
        status, _, log = cli(*COMMAND)
    assert status == 1 and "out/p2: No space left" in log[-1]
    assert sorted(os.listdir("out")) == ["index.html", "p0", "p1", "proteins.tsv"]
    assert cli(*COMMAND)[0] == 0 and list_results() == NAMES


def test_protein_that_runs_out_of_memory_does_not_stop_the_others(cli, monkeypatch):
    raise_in_second_prediction(monkeypatch, MemoryError)
    status, _, log = cli(*COMMAND)
    assert status == 1 and "p1: MemoryError" in log[-2] and len(list_results()) == 5
    assert read_column("status")["p1"] == "error: MemoryError"


def test_variants_are_listed_with_their_mutations(cli):
    sequence = HAIRPIN.sequence
    records = {"wild": sequence, "double": f"A{sequence[1:-1]}W", "other": sequence[::-1]}
    Path("b.fa").write_text("".join(f">{name}\n{row}\n" for name, row in records.items()))
    assert cli(*COMMAND)[0] == 0
    assert read_column("mutations") == {"wild": "", "double": "M1A E35W", "other": ""}
    assert "esm_llr" not in read_table()[0]


def test_esm_ranks_variants_and_is_not_run_again(cli, monkeypatch):
    """Ubiquitin's I30 is buried: valine is a conservative change there, and aspartate is not."""
    small_esm = "facebook/esm2_t6_8M_UR50D"
    try:
        esm_hub.locate_model(small_esm)
    except rdvp.RdvpError as error:
        pytest.skip(str(error))
    monkeypatch.setattr(Pipeline, "esm_name", small_esm)
    start, end = builders.UBIQUITIN[:29], builders.UBIQUITIN[30:]
    Path("b.fa").write_text("".join(f">{letter}\n{start}{letter}{end}\n" for letter in "IVD"))
    assert cli(*COMMAND)[0] == 0
    ratios = read_column("esm_llr")
    assert float(ratios["I"]) == 0 and float(ratios["D"]) < min(0, float(ratios["V"]))
    monkeypatch.delattr(esm_variants, "score_variants")
    assert cli(*COMMAND)[0] == 0 and read_column("esm_llr") == ratios
