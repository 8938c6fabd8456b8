"""`--server`, against a stand-in on the loopback interface. No real server is contacted."""

import base64
import gzip
import json
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import gemmi
import numpy as np
import pytest

import rdvp
from rdvp.core.records import Alignment, Structure
from rdvp.formats import models, queries
from rdvp.search import colabfold_archive, colabfold_client
from rdvp.search.protocol import Search
from tests import builders
from tests.builders import UBIQUITIN
from tests.colabfold_server import ColabfoldServer, build_archive

HAIRPIN = builders.build_hairpin()
QUICK_FLAGS = ("--model=msa", "--until=distances")


@pytest.fixture(autouse=True)
def server(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("RDVP_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    for name in ("_POLL_INTERVAL", "_PUBLIC_POLL_INTERVAL", "_RATE_LIMIT_DELAY", "_RETRY_DELAYS"):
        monkeypatch.setattr(colabfold_client, f"{name}_SECONDS", (0.005, 0.01))
    Path("u.fasta").write_text(f">secret_name\n{UBIQUITIN}\n")
    Path("two.fasta").write_text(f">a\n{HAIRPIN.sequence}\n>b\n{UBIQUITIN}\n")
    with ColabfoldServer() as stand_in:
        monkeypatch.setattr(colabfold_client, "PUBLIC_URL", f"{stand_in.url}/public")
        yield stand_in


@pytest.fixture
def run_search(cli, server):
    return lambda: cli("search", "u.fasta", f"--server={server.url}", "--out=out")


def read_saved_alignment():
    return queries.read_query("out/secret_name.a3m").alignment


def wait_until(condition):
    deadline = time.monotonic() + 20
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def build_archive_reply(text):
    return 200, build_archive({"uniref.a3m": text})


def test_search_merges_both_alignments_and_follows_the_protocol(run_search, server):
    status, _, log = run_search()
    alignment = read_saved_alignment()
    assert status == 0 and server.host in "\n".join(log)
    assert alignment.sequence == UBIQUITIN and alignment.depth == 1 + 10 + 9
    assert (alignment.rows[1:, 9:] == alignment.rows[0, 9:]).mean() > 0.5
    (method, path, headers, form), *_ = server.requests
    assert (method, path) == ("POST", "/ticket/msa")
    assert form == {"q": [f">101\n{UBIQUITIN}\n"], "mode": ["env"]}
    assert headers["User-Agent"] == f"rdvp/{rdvp.__version__}"
    assert len(server.requests) == 4  # The submission, two polls and the download.


def test_cache_prevents_repeated_requests_unless_damaged(cli, run_search, server):
    run_search()
    command = "predict", "u.fasta", f"--server={server.url}/", *QUICK_FLAGS
    assert cli(*command, "--out=predicted")[0] == 0 and len(server.requests) == 4
    summary = json.loads(Path("predicted/secret_name/summary.json").read_text())
    assert summary["alignment_depth"] == 20
    assert summary["settings"]["search"] == {"server": server.url}
    assert "colabfold" in Path("predicted/secret_name/citations.bib").read_text().lower()
    (entry,) = Path("cache").rglob("*.tar.gz")
    entry.write_bytes(entry.read_bytes()[:-10])
    assert cli(*command, "--out=again")[0] == 0 and server.count_requests("/result") == 2


def test_input_alignment_is_not_sent(cli, server):
    rows = builders.build_coupled_alignment(30, 20, [], np.random.default_rng(0))
    Path("x.a3m").write_text(builders.format_a3m(rows))
    assert cli("predict", "x.a3m", f"--server={server.url}", "--out=out", *QUICK_FLAGS)[0] == 0
    assert not server.requests


def test_only_the_region_is_sent(server):
    rdvp.predict(UBIQUITIN, server=server.url, region="11-40", model="msa", until="distances")
    assert server.requests[0][3]["q"] == [f">101\n{UBIQUITIN[10:40]}\n"]


def test_search_without_hits_succeeds(run_search, server):
    server.hit_count = 0
    assert run_search()[0] == 0 and read_saved_alignment().depth == 1


@pytest.mark.parametrize(
    ("prefix", "replies"),
    [
        ("/ticket/msa", 5 * [(429, {"status": "RATELIMIT", "reason": "Too many jobs"})]),
        ("/ticket/msa", [(200, {"status": "RATELIMIT"})]),
        ("/ticket/msa", [(200, {"status": "UNKNOWN"})]),
        ("/ticket/msa", 2 * [(502, "<html>Bad gateway</html>")]),
        ("/result", [(200, "cut", {"Content-Length": 1000})]),
    ],
)
def test_transient_failure_is_retried(run_search, server, prefix, replies):
    server.overrides[prefix] = remaining_replies = list(replies)
    assert run_search()[0] == 0 and not remaining_replies
    assert read_saved_alignment().depth == 20


def test_lost_job_is_resubmitted(server):
    server.blocked_sequences = {UBIQUITIN}
    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(Search(server=server.url).find_homologues, UBIQUITIN)
        wait_until(lambda: server.jobs)
        server.jobs, server.blocked_sequences = {}, set()
    assert future.result().alignment.depth == 20 and server.count_requests("/ticket/msa") == 2


@pytest.mark.parametrize(
    ("prefix", "reply", "cause"),
    [
        ("/ticket", (200, {"status": "MAINTENANCE"}), "maintenance"),
        ("/ticket", (503, {"status": "MAINTENANCE"}), "maintenance"),
        ("/ticket", (200, {"status": "ERROR"}), "status ERROR"),
        ("/ticket", (200, {"status": "UNKNOWN"}), "lost the job"),
        ("/ticket", (200, "<html>Welcome</html>"), "JSON"),
        ("/ticket", (200, {"status": "PENDING", "id": "../x"}), "valid id"),
        ("/ticket", (500, "oops"), "HTTP 500"),
        ("/ticket", (404, "not found"), "HTTP 404"),
        ("/ticket", (307, "", {"Location": "/elsewhere"}), "redirects"),
        ("/result", (400, "Job is not complete"), "HTTP 400"),
        ("/result", (200, "not an archive"), "damaged archive"),
        ("/result", (200, build_archive({"uniref.a3m": "x"})[:-20]), "damaged archive"),
        ("/result", (200, build_archive({"../uniref.a3m": "x"})), "without uniref.a3m"),
        ("/result", (200, gzip.compress(bytes(2**21))), "unpacks to over"),
        ("/result", build_archive_reply(""), "without the query's"),
        ("/result", build_archive_reply(f">102\n{UBIQUITIN}\n\0"), "without the query's"),
        ("/result", build_archive_reply(f">101\n{UBIQUITIN[::-1]}\n\0"), "another sequence"),
        ("/result", build_archive_reply(f">101\n{UBIQUITIN}\n>x\nMQ\n\0"), "not 76 residues"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_failed_search_names_its_cause_and_is_not_cached(
    run_search, server, monkeypatch, prefix, reply, cause
):
    monkeypatch.setattr(colabfold_archive, "_MAX_UNPACKED_BYTES", 2**20)
    server.overrides[prefix] = 9 * [reply]
    status, _, log = run_search()
    assert status == 1 and cause in log[-1] and server.host in log[-1]
    assert not Path("out").exists() and not server.count_requests("/elsewhere")
    server.overrides.clear()
    assert run_search()[0] == 0


def test_block_is_matched_by_name(run_search, server):
    text = f">100\nMKVLA\n>x\nMKILA\n\0>101\n{UBIQUITIN}\n>y\n-{UBIQUITIN[1:]}\n\0"
    server.overrides["/result"] = [build_archive_reply(text)]
    assert run_search()[0] == 0 and read_saved_alignment().depth == 2


def test_stalled_request_times_out(run_search, server, monkeypatch):
    monkeypatch.setattr(colabfold_client, "_REQUEST_TIMEOUT_SECONDS", 0.1)
    server.overrides["/ticket"] = 9 * ["stall"]
    status, _, log = run_search()
    assert status == 1 and "timed out" in log[-1]


def test_stalled_job_times_out_and_resumes_without_resubmission(run_search, server, monkeypatch):
    server.blocked_sequences = {UBIQUITIN}
    with monkeypatch.context() as patch:
        patch.setenv("RDVP_SERVER_TIMEOUT", "2")
        status, _, log = run_search()
    assert status == 1 and "RDVP_SERVER_TIMEOUT=2" in log[-1]
    server.blocked_sequences = set()
    assert run_search()[0] == 0 and server.count_requests("/ticket/msa") == 1


def test_outage_stops_the_requests_of_a_batch(cli, server):
    Path("many.fa").write_text("".join(f">p{n}\n{UBIQUITIN[n:]}\n" for n in range(10)))
    server.overrides["/"] = 99 * [(200, {"status": "MAINTENANCE"})]
    status, _, log = cli("search", "many.fa", f"--server={server.url}", "--out=out")
    assert status == 1 and log[-1] == "10 of 10 proteins failed" and len(server.requests) == 3


def test_failed_search_fails_only_its_protein(cli, server):
    server.failing_sequences = {HAIRPIN.sequence}
    command = "predict", "two.fasta", f"--server={server.url}", "--out=out", *QUICK_FLAGS
    status, _, log = cli(*command)
    assert status == 1 and log[-2].startswith("error: a: search failed")
    assert not Path("out/a").exists() and Path("out/b/alignment.a3m").exists()
    assert "error: search failed" in Path("out/proteins.tsv").read_text()
    server.failing_sequences = set()
    assert cli(*command)[0] == 0 and server.count_requests("/ticket/msa") == 3


def test_prediction_overlaps_later_searches(server):
    server.blocked_sequences = {UBIQUITIN}
    results = rdvp.predict("two.fasta", server=server.url, model="msa", until="distances")
    assert not server.requests
    assert next(results).name == "a"
    wait_until(lambda: server.count_requests("/ticket/msa") == 2)
    server.blocked_sequences = set()
    assert next(results).alignment.depth == 20


def test_jobs_with_one_cache_send_serial_requests_once(server):
    alignments = [Alignment.from_sequence(UBIQUITIN[n:]) for n in range(3)]
    searches = [Search(server=server.url).search_many(alignments[::step]) for step in (1, -1)]
    with ThreadPoolExecutor(2) as pool:
        depths = [result.alignment.depth for batch in pool.map(list, searches) for result in batch]
    assert depths == 6 * [20]
    assert server.count_requests("/ticket/msa") == 3 and server.max_active_job_count == 1


@pytest.mark.parametrize(
    ("variables", "header"),
    [
        (
            {"USERNAME": "lab", "PASSWORD": "hunter2"},
            {"Authorization": f"Basic {base64.b64encode(b'lab:hunter2').decode()}"},
        ),
        ({"API_KEY": "hunter2\n"}, {"X-API-Key": "hunter2"}),
        ({"API_KEY": "hunter2", "API_KEY_HEADER": "X-Token"}, {"X-Token": "hunter2"}),
    ],
)
def test_credentials_reach_only_the_private_server(
    cli, run_search, server, monkeypatch, variables, header
):
    for name, value in variables.items():
        monkeypatch.setenv(f"RDVP_SERVER_{name}", value)
    server.required_headers = {"X-Other": "1"}
    status, _, refused_log = run_search()
    assert status == 1 and "RDVP_SERVER_API_KEY" in refused_log[-1]
    server.required_headers = header
    status, _, log = cli("predict", "u.fasta", f"--server={server.url}", "--out=out", *QUICK_FLAGS)
    assert status == 0 and "hunter2" not in "".join(refused_log + log)
    assert not any(b"hunter2" in p.read_bytes() for p in Path().rglob("*") if p.is_file())
    server.requests.clear()
    cli("search", "u.fasta", "--server=colabfold", "--out=public")
    ((_, path, headers, _),) = server.requests
    assert path == "/public/ticket/msa" and not any(name in headers for name in header)


@pytest.mark.parametrize("url", ["http://lab:hunter2@{}", "http://{}/?key=hunter2", "{}", ""])
def test_bad_url_is_refused_without_being_quoted(cli, server, url):
    status, _, log = cli("search", "u.fasta", f"--server={url.format(server.host)}", "--out=out")
    assert status == 1 and len(log) == 1 and "hunter2" not in log[0] and not server.requests


def test_server_templates_are_downloaded_once_and_listed(server):
    structure = gemmi.read_pdb_string(models.format_pdb(Structure.from_backbone(HAIRPIN)))
    structure.setup_entities()
    server.structures = {"1abc": structure.make_mmcif_document().as_string(), "3bad": "data_x\n"}
    chains = "1abc_A", "2xyz_B", "3bad_A", "../../x_A"
    server.template_hits = [(chain, 1, 35, 1e-20) for chain in chains]
    settings = {"server": server.url, "model": "msa", "until": "distances"}
    assert rdvp.predict(HAIRPIN.sequence, **settings).summary["templates"] == []
    assert not server.count_requests("/template")
    for _ in range(2):
        result = rdvp.predict(HAIRPIN.sequence, template="server", **settings)
        (template,) = result.summary["templates"]
        assert "1abc" in template["name"] and template["identity"] == template["coverage"] == 1
    assert [path for _, path, _, _ in server.requests[4:]] == ["/template/1abc_A,2xyz_B,3bad_A"]


def test_template_selection_covers_a_second_domain():
    hits = [(f"1a{n:02}_A", 1, 40, 1e-30 * (n + 1)) for n in range(30)] + [("9zzz_A", 41, 76, 1e-4)]
    table = "".join(f"101\t{c}\t1\t9\t0\t0\t{a}\t{b}\t1\t9\t{e}\t50\t9M\n" for c, a, b, e in hits)
    archive = build_archive({"uniref.a3m": f">101\n{UBIQUITIN}\n\0", "pdb70.m8": table})
    chains = colabfold_archive.read_search_archive(archive, UBIQUITIN).template_chains
    assert chains == [*(f"1a{n:02}_A" for n in range(6)), "9zzz_A"]


def test_server_works_without_a_cache_directory(run_search, monkeypatch):
    monkeypatch.setenv("RDVP_CACHE", "u.fasta/cache")
    status, _, log = run_search()
    assert status == 0 and "RDVP_CACHE" in "".join(log)
