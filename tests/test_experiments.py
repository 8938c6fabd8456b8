"""The launchers, and a researcher's path through them as BUILD.md gives it."""

import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import rdvp
from rdvp.geometry import measures
from tests import builders

ROOT = Path(__file__).parents[1]
FASTER_FLAGS = {
    "train": ["--config.steps=250"],
    "sweep": ["--config.train.steps=20", "--config.train.sigma_steps=2", "--parallel=2"],
    "evaluate": ["--decoys=8"],
}


def run_launcher(name, *arguments):
    command = [sys.executable, "-m", f"experiments.{name}", *arguments]
    return subprocess.run(command, capture_output=True, text=True)


def read_json(path):
    return json.loads(Path(path).read_text())


def test_documented_workflow_trains_sweeps_evaluates_and_predicts(tmp_path, cli, monkeypatch):
    monkeypatch.chdir(tmp_path)
    os.symlink(ROOT / "experiments", "experiments")
    builders.write_dataset(Path("structures"), 12)
    native = builders.build_hairpin()
    Path("protein.fasta").write_text(f">p\n{native.sequence}\n")
    pattern = r"## From structures to a model\n.*?```\w*\n(.*?)```"
    commands = re.search(pattern, (ROOT / "BUILD.md").read_text(), re.S).group(1)
    for program, *arguments in map(shlex.split, commands.splitlines()):
        if program == "rdvp":
            assert cli(*arguments, "--until=distances")[0] == 0
        else:
            extra_flags = FASTER_FLAGS.get(arguments[1].split(".")[1], [])
            subprocess.run([sys.executable, *arguments, *extra_flags], check=True)

    distances = rdvp.predict(native.sequence, model="runs/a", until="distances").distances
    native_map = measures.compute_pair_map(native).clip(max=20)
    assert np.abs(distances.cb_mean - native_map).mean() < 0.4 * native_map.std()

    trials = read_json("runs/sweep/ranking.json")
    errors = [trial["scores"]["capped_error"]["mean"] for trial in trials]
    assert len(set(errors)) == 4 and errors == sorted(errors)
    assert {trial["rank"] for trial in trials} == {None}  # One protein is held out.
    assert Path("runs/sweep/sweep.png").exists()

    means = read_json("runs/validation/summary.json")["all"]
    assert set(means) == {"real", "discrete", "real - discrete"}
    for head in "real", "discrete":
        (model_path,) = Path("runs/validation", head).iterdir()
        expected_tm = rdvp.score(model_path, Path("structures", model_path.name))["tm"]
        assert means[head]["tm"]["mean"] == pytest.approx(expected_tm, abs=2e-3)
    file_names = {path.name for path in Path("runs/validation").iterdir()}
    assert {"tables.md", "heads.png", "models.png", "sigma.png", "maps"} < file_names

    flags = ["--split=all", "--head=real", "--until=distances", "--nofigures", "--step=all"]
    run = run_launcher("evaluate", "--checkpoint=runs/a", "--dataset=structures", "--out=s", *flags)
    assert "1 held-out proteins" in run.stdout, run.stderr
    first_step, *_, last_step = read_json("s/steps.json")["steps"]
    summary = read_json(f"s/step-{last_step}/summary.json")
    assert summary["step"] == int(last_step) > 250 >= int(first_step)
    assert summary["trained_on"]["real"]["length"]["count"] == 11
    steps = [f"--evaluation=s/step-{step}" for step in (first_step, last_step)]
    assert "Paired over 1 proteins" in run_launcher("compare", *steps, "--out=c").stdout


@pytest.mark.parametrize(
    ("name", "expected_flags"),
    [
        ("train", {"config", "dataset", "workdir"}),
        ("calibrate", {"checkpoint", "dataset", "evaluation", "subset"}),
    ],
)
def test_help_lists_the_flags_of_imported_modules(name, expected_flags, monkeypatch):
    monkeypatch.chdir(ROOT)
    listed_flags = re.findall(r"^  --(\w+):", run_launcher(name, "--help").stdout, re.M)
    assert expected_flags <= set(listed_flags)
