"""Drawing the division table between a charter's markers, and touching nothing else."""

import re
from collections.abc import Iterable

from relay.errors import Refusal
from relay.text import one_line

START = "<!-- ap:division:start -->"
END = "<!-- ap:division:end -->"
EMPTY = f"{START}\n{END}\n"

_MARKER = re.compile(r"<!--\s*ap:division:(start|end)\s*-->", re.IGNORECASE)


def table_span(body: str) -> tuple[int, int] | None:
    """What lies between the markers, if there are any."""
    markers = list(_MARKER.finditer(body))
    for position, marker in enumerate(markers):
        is_start = marker[1].lower() == "start"
        if position > 1:
            problem = "is one too many"
        elif position == 0 and not is_start:
            problem = "comes before any start marker"
        elif position == 1 and is_start:
            problem = "is a second start marker"
        elif len(markers) == 1:
            problem = "has no end marker after it"
        else:
            continue
        line = body.count("\n", 0, marker.start()) + 1
        raise Refusal(
            "charter_markers",
            f"The division marker on line {line} {problem}. "
            f"Keep one {START} and then one {END}, or neither.",
        )
    return (markers[0].end(), markers[1].start()) if markers else None


def with_markers(body: str) -> str:
    if table_span(body):
        return body
    gap = "" if not body or body.endswith("\n\n") else "\n" if body.endswith("\n") else "\n\n"
    return f"{body}{gap}{EMPTY}"


def without_markers(body: str) -> str:
    return _MARKER.sub("", body)


def without_table(body: str) -> str:
    span = table_span(body)
    return f"{body[: span[0]]}\n{body[span[1] :]}" if span else body


def draw(body: str, rows: Iterable[tuple[str, str, str]]) -> str:
    """`rows` are member, role and account tag."""
    span = table_span(body)
    if not span:
        return body
    lines = ["| Member | Role | Account |", "| --- | --- | --- |"]
    lines += (f"| {' | '.join(map(_cell, row))} |" for row in rows)
    return "\n".join([body[: span[0]], *lines, body[span[1] :]])


def _cell(text: str) -> str:
    return one_line(text, 500).replace("\\", "\\\\").replace("|", "\\|").replace("<", "&lt;")
