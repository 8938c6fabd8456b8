"""The manual's examples run, and its links and module names resolve.

Unless RDVP_FULL is set, `msa` replaces `esm`, which would download 2.6 GB, and commands fold fewer
decoys. Code blocks marked `console` need a server, and are not run.
"""

import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import gemmi
import numpy as np
import pytest

from rdvp.core.records import Structure
from rdvp.formats import models
from rdvp.network import registry
from tests import builders

ROOT = Path(__file__).parents[1]
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("checkpoints/*/*.md")]
IS_FULL_RUN = bool(os.environ.get("RDVP_FULL"))


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    locate_checkpoint = registry.locate_checkpoint

    def locate_offline_checkpoint(model, *part):
        return locate_checkpoint("msa" if model == "esm" else model, *part)

    if not IS_FULL_RUN:
        monkeypatch.setattr(registry, "locate_checkpoint", locate_offline_checkpoint)


def write_example_files():
    """Writes synthetic files under the names that the examples use."""
    rng, sequence = np.random.default_rng(0), builders.UBIQUITIN
    shutil.copytree(ROOT / "tests/examples", "tests/examples")
    shutil.copy("tests/examples/ubiquitin.fasta", "protein.fasta")
    Path("proteins.fasta").write_text(f">a\n{sequence}\n>b\n{sequence[3:]}\n")
    for name in ("uniref90.fasta", "metaclust.fasta", "family.a3m"):
        rows = builders.sample_homologues(sequence, 20, 0.7, rng)
        Path(name).write_text("".join(f">s{index}\n{row}\n" for index, row in enumerate(rows)))
    chain = builders.build_backbone(sequence, len(sequence) * [builders.HELIX])
    Path("1ubq.pdb").write_text(models.format_pdb(Structure.from_backbone(chain)))
    lines = (f"{number} {letter} H 0.2 0.7 0.1\n" for number, letter in enumerate(sequence, 1))
    Path("new.ss2").write_text("".join(lines))
    for directory, source in (("profiles", Path("new.ss2")), ("structures", Path("1ubq.pdb"))):
        Path(directory).mkdir()
        for index in range(8):
            shutil.copy(source, f"{directory}/{index}{source.suffix}")


def run_examples(text, cli):
    """Runs a page's Python blocks and `rdvp` commands in order, and returns their number."""
    namespace, example_count = {}, 0
    for language, block in re.findall(r"(?ms)^```(\w*)\n(.*?)^```", text):
        if language == "python":
            assert "server" not in block
            exec(block, namespace)
            example_count += 1
        elif not language:
            for command in re.findall(r"(?m)(?:^|bin/)rdvp (.*)", block):
                assert "--server" not in command
                arguments = shlex.split(command)
                if arguments[0] == "predict" and not IS_FULL_RUN:
                    arguments += ["--decoys=8", "--models=1"]
                status, _, log = cli(*arguments)
                assert status == 0, (command, log)
                example_count += 1
    return example_count


@pytest.mark.parametrize("page", ["README", "docs/usage", "docs/python", "docs/secondary"])
def test_examples_run(page, cli):
    write_example_files()
    assert run_examples((ROOT / f"{page}.md").read_text(), cli) > 1


def test_tutorial_ends_with_a_trimmed_model(cli):
    text = (ROOT / "docs/tutorial.md").read_text()
    for name, content in re.findall(r"(?s)as `([\w.]+)`:\s+```text\n(.*?)```", text):
        Path(name).write_text(content)
    assert run_examples(text, cli) == 2

    path = "mature/sp_P00698_LYSC_CHICK/model_1.pdb"
    structure = gemmi.read_structure(path)
    assert [residue.seqid.num for residue in structure[0]["A"]] == list(range(19, 148))
    # Confidences from 9.5 to 73.5 make the trimming independent of the shipped weights.
    for site in structure[0].all():
        site.atom.b_iso = site.residue.seqid.num / 2
    structure.write_pdb(path)
    if not shutil.which("pymol"):
        pytest.skip("PyMOL is not installed")
    # Debian's launcher needs the system's Python, not that of a virtual environment.
    environment = {"PATH": os.defpath, "HOME": os.getcwd()}
    command = [shutil.which("pymol"), "-cq", "trim.pml"]
    assert "Error" not in subprocess.check_output(command, env=environment, text=True)
    trimmed = gemmi.read_structure("lysozyme_trimmed.pdb")[0]["A"]
    assert [residue.seqid.num for residue in trimmed] == list(range(100, 148))


def test_links_resolve_to_a_file_and_a_heading():
    def list_anchors(path):
        headings = re.findall(r"(?m)^#+ (.*)", path.read_text())
        return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]

    broken_links = []
    for page in PAGES:
        for file, anchor in re.findall(r"\]\(([^):#]*)(?:#([^)]*))?\)", page.read_text()):
            target = page.parent / (file or page.name)
            if not target.exists() or (anchor and anchor not in list_anchors(target)):
                broken_links.append(f"{page.relative_to(ROOT)}: {file}#{anchor}")
    assert not broken_links, "\n".join(broken_links)


def test_readme_links_to_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page for page in ROOT.glob("docs/*.md") if f"(docs/{page.name})" not in readme] == []


def test_architecture_names_existing_modules():
    names = re.findall(r"`(\w+\.\w+)`", (ROOT / "docs/architecture.md").read_text())
    paths = [*ROOT.glob("rdvp/*/*"), *ROOT.glob("experiments/*")]
    assert names and set(names) <= {f"{path.parent.name}.{path.stem}" for path in paths}
