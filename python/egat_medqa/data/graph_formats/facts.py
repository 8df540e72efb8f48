"""What a reader finds in a graph's file, before entities and relations are numbered."""

import logging
import re
from pathlib import Path
from typing import NamedTuple

from ...kg.graph import Names, Triple

LOOKS_LIKE_AN_ID = re.compile(r"(?=\S*(?:\d{3}|:))\S+$|\d+|[\w ]+::\S+")

log = logging.getLogger(__name__)


class Facts(NamedTuple):
    triples: list[Triple]
    names: Names
    read_from: str
    """The columns or statements that hold the triples, in words."""


def spaced(identifier: str) -> str:
    """The words of `HasPrerequisite` or `has_prerequisite`. A code such as `RO:0002200` stays as it is."""
    if LOOKS_LIKE_AN_ID.fullmatch(identifier):
        return identifier
    return re.sub(r"(?<=[a-z])(?=[A-Z])|_", " ", identifier).lower()


def report_left_out(path: Path, left_out: int, total: int, reason: str) -> None:
    """`reason` continues the words "3 of 10"."""
    if left_out:
        log.warning(f"{path}: {left_out:,} of {total:,} {reason}, and are left out.")
