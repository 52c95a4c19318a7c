"""One request to several agents."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from relay.actions import Action, call
from relay.errors import Refusal
from relay.protocol.chat import Who
from relay.protocol.model import Delivery, Member


def warn(deliveries: Sequence[Delivery]) -> Action[str]:
    """`mixed_work`, for whoever does not have the members at hand."""
    if len(_in_no_worktree(deliveries)) < 2:
        return ""
    try:
        return mixed_work(deliveries, (yield from call(Who(deliveries[0].channel))))
    except Refusal:  # the answers matter more
        return ""


def mixed_work(deliveries: Sequence[Delivery], members: Iterable[Member]) -> str:
    """Empty unless two of them edited one folder, so that their changes are no alternatives."""
    writers = _in_no_worktree(deliveries)
    places: dict[tuple[str | None, str], list[str]] = {}
    for member in members:
        if member.address in writers and member.folder:
            places.setdefault((member.machine, member.folder), []).append(member.name)
    for *others, last in places.values():
        if others:
            return f"{', '.join(others)} and {last} took turns in one folder, so their edits mix."
    return ""


def _in_no_worktree(deliveries: Iterable[Delivery]) -> set[str]:
    return {one.to for one in deliveries if one.change and not one.branch}
