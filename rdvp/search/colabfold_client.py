"""The HTTP protocol of a ColabFold MMseqs2 server: tickets, polling, limits and credentials."""

import json
import logging
import os
import re
import threading
import time
from collections.abc import Callable
from typing import Any, Final, NamedTuple

import httpx2

from rdvp.core.errors import InputError, RdvpError, format_one_line
from rdvp.core.version import VERSION

PUBLIC_URL: Final = "https://api.colabfold.com"
MAX_RESPONSE_BYTES: Final = 2**29

_REQUEST_TIMEOUT_SECONDS: Final = 15.0
"""For the connection, and for each pause within a response."""
_DEFAULT_JOB_TIMEOUT_SECONDS: Final = 3600.0
_RETRY_DELAYS_SECONDS: Final = (1.0, 4.0)
_POLL_INTERVAL_SECONDS: Final = (1.0, 10.0)
"""The first and the longest."""
_PUBLIC_POLL_INTERVAL_SECONDS: Final = (5.0, 10.0)
_RATE_LIMIT_DELAY_SECONDS: Final = (5.0, 60.0)
_BACKOFF_FACTOR: Final = 1.5
_MAX_LOST_TICKETS: Final = 3
_TICKET_ID: Final = re.compile(r"[A-Za-z0-9_=-]{1,200}")
_HEADER_NAME: Final = re.compile(r"[A-Za-z0-9_-]+")

_log = logging.getLogger(__name__)


class ServerUnavailableError(RdvpError):
    """A failure that does not depend on the query, so the next query would meet it too."""


class _Response(NamedTuple):
    status_code: int
    body: bytes
    retry_after_seconds: float


def parse_server_url(server: str) -> str:
    """Returns the base URL that `server` names. No error quotes it, as it may hold a password."""
    if server.strip().lower() == "colabfold":
        return PUBLIC_URL
    try:
        url = httpx2.URL(server.strip())
    except httpx2.InvalidURL:
        url = httpx2.URL()
    if url.scheme not in ("http", "https") or not url.host or (url.port or 0) > 65535:
        raise InputError("server must be colabfold, or a URL that starts with https:// or http://")
    if url.userinfo or url.query or url.fragment:
        raise InputError(
            "the server's URL must hold no credentials or parameters; set RDVP_SERVER_USERNAME "
            "and RDVP_SERVER_PASSWORD, or RDVP_SERVER_API_KEY"
        )
    return str(url).rstrip("/")


class Client:
    """Sends one request at a time to the server at `url`, and to no other host."""

    def __init__(self, url: str) -> None:
        self.url = url
        self.host = httpx2.URL(url).netloc.decode()
        self._job_timeout = _read_job_timeout()
        self._headers = {"User-Agent": f"rdvp/{VERSION}", "Accept-Encoding": "identity"}
        if contact := _read_header_value("RDVP_SERVER_CONTACT"):
            self._headers["User-Agent"] += f" {contact}"
        self._auth = None
        if url != PUBLIC_URL:  # The credentials of a private server must not reach the public one.
            self._headers |= _read_api_key_header()
            if username := os.environ.get("RDVP_SERVER_USERNAME"):
                self._auth = username, os.environ.get("RDVP_SERVER_PASSWORD", "")

    def open_session(self, cancelled: threading.Event) -> Session:
        """Starts the timeout of one job. Setting `cancelled` ends its waits."""
        http_client = httpx2.Client(
            base_url=self.url,
            headers=self._headers,
            auth=self._auth,
            timeout=min(_REQUEST_TIMEOUT_SECONDS, self._job_timeout),
            follow_redirects=False,
        )
        return Session(http_client, self._job_timeout, cancelled, self.url == PUBLIC_URL)


class Session:
    """The requests of one job, which share a deadline. `close` ends the connection."""

    def __init__(
        self, client: httpx2.Client, timeout: float, cancelled: threading.Event, is_public: bool
    ) -> None:
        self._client = client
        self._timeout = timeout
        self._deadline = time.monotonic() + timeout
        self._cancelled = cancelled
        self._poll_interval = _PUBLIC_POLL_INTERVAL_SECONDS if is_public else _POLL_INTERVAL_SECONDS

    def close(self) -> None:
        """Closes the connection."""
        self._client.close()

    def run_search(
        self, fasta: str, mode: str, ticket_id: str, save_ticket_id: Callable[[str], None]
    ) -> bytes:
        """Returns the result archive of a search.

        Args:
            fasta: The query.
            mode: The server's name for the databases and filters.
            ticket_id: Of an interrupted run's job, which is polled and not submitted; or empty.
            save_ticket_id: Called with the id of each new job.
        """
        interval, max_interval = self._poll_interval
        status = self._poll(ticket_id) if _TICKET_ID.fullmatch(ticket_id) else "UNKNOWN"
        submission_count = 0
        while status != "COMPLETE":
            if status == "UNKNOWN" or (status == "ERROR" and not submission_count):
                if submission_count == _MAX_LOST_TICKETS:
                    raise RdvpError(f"lost the job {submission_count} times (status UNKNOWN)")
                if submission_count:
                    self._wait(interval)
                submission_count += 1
                ticket_id, status = self._submit(fasta, mode)
                save_ticket_id(ticket_id)
            elif status == "ERROR":
                raise RdvpError("could not search this sequence (status ERROR)")
            else:
                self._wait(interval)
                interval = min(_BACKOFF_FACTOR * interval, max_interval)
                status = self._poll(ticket_id)
        return self._request("GET", f"result/download/{ticket_id}").body

    def download_templates(self, chain_names: list[str]) -> bytes:
        """Returns the archive of the PDB entries of `chain_names`, such as `1abc_A`."""
        return self._request("GET", f"template/{','.join(chain_names)}").body

    def _submit(self, fasta: str, mode: str) -> tuple[str, str]:
        """Returns the ticket's id and status."""
        ticket = _parse_ticket(self._request("POST", "ticket/msa", {"q": fasta, "mode": mode}).body)
        if ticket["status"] in ("UNKNOWN", "ERROR"):
            return "", ticket["status"]
        if not _TICKET_ID.fullmatch(ticket_id := str(ticket.get("id") or "")):
            raise ServerUnavailableError("returned a ticket without a valid id")
        return ticket_id, ticket["status"]

    def _poll(self, ticket_id: str) -> str:
        return _parse_ticket(self._request("GET", f"ticket/{ticket_id}").body)["status"]

    def _request(self, method: str, path: str, form: dict[str, str] | None = None) -> _Response:
        """Returns a successful response, after waiting out any rate limit."""
        delay, max_delay = _RATE_LIMIT_DELAY_SECONDS
        while _is_rate_limited(response := self._send_with_retries(method, path, form)):
            seconds = response.retry_after_seconds or delay
            host = self._client.base_url.netloc.decode()
            _log.info("%s: rate limit reached; trying again in %.0f s", host, seconds)
            self._wait(seconds)
            delay = min(_BACKOFF_FACTOR * delay, max_delay)
        if response.status_code in (401, 403):
            raise ServerUnavailableError(
                f"refused access (HTTP {response.status_code}); check RDVP_SERVER_USERNAME and "
                "RDVP_SERVER_PASSWORD, or RDVP_SERVER_API_KEY"
            )
        if 300 <= response.status_code < 400:
            raise ServerUnavailableError(
                f"redirects (HTTP {response.status_code}); give the final URL as the server"
            )
        if response.status_code != 200:
            raise RdvpError(f"answered HTTP {response.status_code} to /{path.partition('/')[0]}")
        return response

    def _send_with_retries(self, method: str, path: str, form: dict[str, str] | None) -> _Response:
        for delay in (0, *_RETRY_DELAYS_SECONDS):
            self._wait(delay)
            try:
                response = self._send(method, path, form)
            except httpx2.TimeoutException:
                cause = "timed out"
            except (httpx2.ConnectError, httpx2.ReadError) as error:
                cause = f"cannot be reached ({format_one_line(error)})"
            except httpx2.HTTPError as error:  # The message may quote what the server sent.
                cause = f"sent an incomplete response ({type(error).__name__})"
            else:
                if response.status_code < 500:
                    return response
                _check_maintenance(_parse_json_object(response.body))
                cause = f"answered HTTP {response.status_code}"
        raise ServerUnavailableError(cause)

    def _send(self, method: str, path: str, form: dict[str, str] | None) -> _Response:
        body = bytearray()
        with self._client.stream(method, path, data=form) as response:
            for chunk in response.iter_bytes():
                self._wait(0)
                body += chunk
                if len(body) > MAX_RESPONSE_BYTES:
                    raise RdvpError(f"sent more than the limit of {MAX_RESPONSE_BYTES >> 20} MiB")
        retry_after = response.headers.get("Retry-After", "")
        retry_after_seconds = float(retry_after) if retry_after.isdecimal() else 0.0
        return _Response(response.status_code, bytes(body), retry_after_seconds)

    def _wait(self, seconds: float) -> None:
        """Sleeps, and raises if the job is cancelled or past its deadline."""
        if self._cancelled.wait(min(seconds, self._deadline - time.monotonic())):
            raise RdvpError("the search was cancelled")
        if time.monotonic() >= self._deadline:
            raise ServerUnavailableError(
                f"timed out: no result within RDVP_SERVER_TIMEOUT={self._timeout:g} seconds"
            )


def _parse_json_object(body: bytes) -> dict[str, Any]:
    """Returns an empty dictionary for anything but a small JSON object."""
    try:
        value = json.loads(body[: 2**16])
    except ValueError, RecursionError:
        return {}
    return value if isinstance(value, dict) else {}


def _is_rate_limited(response: _Response) -> bool:
    status = _parse_json_object(response.body).get("status")
    return response.status_code == 429 or status == "RATELIMIT"


def _check_maintenance(ticket: dict[str, Any]) -> None:
    if ticket.get("status") == "MAINTENANCE":
        raise ServerUnavailableError("is down for maintenance; try again later")


def _parse_ticket(body: bytes) -> dict[str, Any]:
    _check_maintenance(ticket := _parse_json_object(body))
    if ticket.get("status") not in ("PENDING", "RUNNING", "COMPLETE", "ERROR", "UNKNOWN"):
        raise ServerUnavailableError("did not answer with the JSON of a ColabFold server")
    return ticket


def _read_job_timeout() -> float:
    value = os.environ.get("RDVP_SERVER_TIMEOUT") or str(_DEFAULT_JOB_TIMEOUT_SECONDS)
    if not re.fullmatch(r"\d{1,7}(\.\d*)?", value.strip()) or float(value) == 0:
        raise InputError(f"RDVP_SERVER_TIMEOUT must be a positive number of seconds, got {value!r}")
    return float(value)


def _read_header_value(variable: str) -> str:
    value = os.environ.get(variable, "").strip()
    if not (value.isascii() and value.isprintable()):
        raise InputError(f"{variable} must be printable ASCII")
    return value


def _read_api_key_header() -> dict[str, str]:
    name = os.environ.get("RDVP_SERVER_API_KEY_HEADER") or "X-API-Key"
    if not _HEADER_NAME.fullmatch(name):
        raise InputError("RDVP_SERVER_API_KEY_HEADER must be the name of an HTTP header")
    return {name: key} if (key := _read_header_value("RDVP_SERVER_API_KEY")) else {}
