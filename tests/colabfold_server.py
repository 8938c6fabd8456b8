"""A local stand-in for a ColabFold MMseqs2 server, written from that server's protocol."""

import hashlib
import io
import json
import tarfile
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs

import numpy as np

from tests import builders

ENVIRONMENTAL_FILE = "bfd.mgnify30.metaeuk30.smag30.a3m"


def build_archive(members):
    """Returns a `.tar.gz` of `members`, a mapping from names to text."""
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w:gz") as archive:
        for name, text in members.items():
            member = tarfile.TarInfo(name)
            member.size = len(text.encode())
            archive.addfile(member, io.BytesIO(text.encode()))
    return buffer.getvalue()


class ColabfoldServer(ThreadingHTTPServer):
    """Listens on a free loopback port. A job advances by one status at each poll.

    Attributes:
        requests: The method, path, headers and form of each request.
        overrides: For a path prefix, the replies that precede the normal ones. A reply is
            `(HTTP status, body, headers)`, with optional headers, or "stall".
        failing_sequences: Their jobs end in ERROR.
        blocked_sequences: Their jobs stay PENDING.
        hit_count: Homologues in each alignment file.
        template_hits: Rows of `pdb70.m8`, as `(chain, first, last, E-value)`.
        structures: mmCIF text by PDB id.
        required_headers: A request without them gets HTTP 401.
    """

    daemon_threads = True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.host = f"127.0.0.1:{self.server_port}"
        self.url = f"http://{self.host}"
        self.requests, self.overrides, self.jobs = [], {}, {}
        self.failing_sequences, self.blocked_sequences = set(), set()
        self.hit_count, self.template_hits, self.structures = 10, [], {}
        self.required_headers = {}
        self.max_active_job_count = 0
        self.closing = threading.Event()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()

    def count_requests(self, prefix):
        return sum(path.startswith(prefix) for _, path, _, _ in self.requests)

    def build_reply(self, path, headers, form):
        if any(headers.get(name) != value for name, value in self.required_headers.items()):
            return 401, f"Unauthorized: {dict(headers)}"
        for prefix, replies in self.overrides.items():
            if path.startswith(prefix) and replies:
                return replies.pop(0)
        match path.strip("/").split("/"):
            case ["ticket", "msa"]:
                return self._submit_job(form["q"][0], form["mode"][0])
            case ["ticket", job_id]:
                return 200, {"id": job_id, "status": self._advance_job(job_id)}
            case ["result", "download", job_id]:
                if self.jobs.get(job_id, {}).get("status") != "COMPLETE":
                    return 400, "Job is not complete"
                return 200, self._build_result(self.jobs[job_id])
            case ["template", chains]:
                entries = {chain.split("_")[0] for chain in chains.split(",")}
                members = {f"{n}.cif": self.structures[n] for n in entries & self.structures.keys()}
                members |= {"pdb70_a3m.ffdata": "\0", "pdb70_a3m.ffindex": ""}
                return 200, build_archive(members)
        return 404, "404 page not found"

    def _submit_job(self, fasta, mode):
        job_id = hashlib.sha224(f"{fasta}{mode}".encode()).hexdigest()
        queries = dict(entry.split() for entry in fasta.split(">")[1:])
        job = self.jobs.setdefault(job_id, {"queries": queries, "mode": mode, "status": "PENDING"})
        if job["status"] == "ERROR":
            job["status"] = "PENDING"
        active_job_count = sum(j["status"] in ("PENDING", "RUNNING") for j in self.jobs.values())
        self.max_active_job_count = max(self.max_active_job_count, active_job_count)
        return 200, {"id": job_id, "status": job["status"]}

    def _advance_job(self, job_id):
        if (job := self.jobs.get(job_id)) is None:
            return "UNKNOWN"
        sequences = set(job["queries"].values())
        if job["status"] == "RUNNING":
            job["status"] = "ERROR" if sequences & self.failing_sequences else "COMPLETE"
        elif job["status"] == "PENDING" and not sequences & self.blocked_sequences:
            job["status"] = "RUNNING"
        return job["status"]

    def _build_result(self, job):
        members = {"uniref.a3m": "", "pdb70.m8": "", "msa.sh": "#!/bin/bash\n"}
        if job["mode"].startswith("env"):
            members[ENVIRONMENTAL_FILE] = ""
        for name, sequence in job["queries"].items():
            rng = np.random.default_rng(0)
            rows = builders.sample_homologues(sequence, 2 * self.hit_count, 0.6, rng)
            uniref_rows = rows[: self.hit_count]
            members["uniref.a3m"] += _format_block(name, sequence, "UniRef100_", uniref_rows)
            if ENVIRONMENTAL_FILE in members:  # It repeats one of UniRef's hits.
                rows = uniref_rows[:1] + rows[self.hit_count + 1 :]
                members[ENVIRONMENTAL_FILE] += _format_block(name, sequence, "MGYP", rows)
            for chain, first, last, evalue in self.template_hits:
                length = last - first + 1
                fields = name, chain, 0.9, length, 3, 0, first, last, 1, length, evalue, 99
                members["pdb70.m8"] += "\t".join(map(str, [*fields, f"{length}M\n"]))
        return build_archive(members)


def _format_block(name, sequence, prefix, rows):
    hits = (
        f">{prefix}{index}\t91\t0.6\t1E-20\t2\t70\t76\t0\t68\t90\n--{row[2:9]}kd{row[9:]}\n"
        for index, row in enumerate(rows)
    )
    return f">{name}\n{sequence}\n{''.join(hits)}\0"


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        form = parse_qs(self.rfile.read(int(self.headers.get("Content-Length", 0))).decode())
        self.server.requests.append((self.command, self.path, self.headers, form))
        reply = self.server.build_reply(self.path, self.headers, form)
        if reply == "stall":
            self.server.closing.wait()
            return
        status, body, *headers = reply
        body = json.dumps(body) if isinstance(body, dict) else body
        body = body.encode() if isinstance(body, str) else body
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **dict(*headers)}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)

    do_POST = do_GET

    def log_message(self, *_):
        pass
