"""Reads CATH's domain list (CLF 2.0) and domain boundaries (CDF 2.0)."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from rdvp.core.errors import InputError, add_error_context
from rdvp.formats import text

Segment = tuple[str, str]
"""The first and the last residue, each as the author's number and insertion code."""


class Domain(NamedTuple):
    """A CATH domain."""

    name: str
    """The PDB code, the chain ID and a two-digit number, as in `1oaiA00`."""
    superfamily: str
    """The C.A.T.H code."""
    segments: tuple[Segment, ...]
    """Empty if the boundaries file does not list the domain."""

    @property
    def entry(self) -> str:
        """The PDB code, in lower case."""
        return self.name[:4].lower()

    @property
    def chain(self) -> str:
        """The chain ID."""
        return self.name[4]


def read_domains(domain_list: Path, boundaries: Path) -> list[Domain]:
    """Returns the first domain of each S35 cluster, which is its representative in CATH."""
    with add_error_context(boundaries):
        segments_by_domain = _read_boundaries(boundaries)
    domain_by_cluster: dict[tuple[str, ...], Domain] = {}
    with add_error_context(domain_list):
        for line_number, (name, *levels) in _iterate_fields(domain_list):
            if not re.fullmatch(r"[0-9A-Za-z]{5}\d\d( \d+){5}", " ".join([name, *levels[:5]])):
                raise InputError(f"line {line_number} is not a domain with its classification")
            domain = Domain(name, ".".join(levels[:4]), segments_by_domain.get(name, ()))
            domain_by_cluster.setdefault(tuple(levels[:5]), domain)
    return list(domain_by_cluster.values())


def _iterate_fields(path: Path) -> Iterator[tuple[int, list[str]]]:
    for line_number, line in enumerate(text.read_text(path).splitlines(), 1):
        if (fields := line.split()) and not fields[0].startswith("#"):
            yield line_number, fields


def _read_boundaries(path: Path) -> dict[str, tuple[Segment, ...]]:
    segments_by_domain = {}
    for line_number, (chain, *fields) in _iterate_fields(path):
        try:
            domain_count = int(fields[0].removeprefix("D"))
            remaining_fields = iter(fields[2:])
            for number in range(1, domain_count + 1):
                segments_by_domain[f"{chain}{number:02}"] = _parse_segments(remaining_fields)
            if domain_count == 1:  # A domain that spans its whole chain has the number 00.
                segments_by_domain[f"{chain}00"] = segments_by_domain[f"{chain}01"]
        except (ValueError, IndexError, StopIteration) as error:
            raise InputError(f"line {line_number} is not a chain's domain boundaries") from error
    return segments_by_domain


def _parse_segments(fields: Iterator[str]) -> tuple[Segment, ...]:
    """Consumes a segment count, and the chain, number and insertion code of each segment end."""
    ends = []
    for _ in range(2 * int(next(fields))):
        _chain, number, insertion_code = next(fields), next(fields), next(fields)
        ends.append(f"{int(number)}{insertion_code.strip('-')}")
    return tuple(zip(ends[::2], ends[1::2], strict=True))
