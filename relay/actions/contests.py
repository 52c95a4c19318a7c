"""One request to several agents."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from relay.actions import Action, call
from relay.actions.recipients import would_reach
from relay.errors import Refusal
from relay.mentions import Roster
from relay.protocol.chat import Send, Who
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
    together = _in_one_folder(one for one in members if one.address in writers)
    return together and f"{together} took turns in one folder, so their edits mix."


def before_sending(post: Send, me: str) -> Action[str]:
    """`would_mix`, for whoever does not have the members at hand."""
    try:
        members = yield from call(Who(post.channel))
        named = would_reach(post, Roster([one.address for one in members]), me)
    except Refusal:  # sending meets it too, and says more
        return ""
    return would_mix(one for one in members if one.address in named)


def would_mix(recipients: Iterable[Member]) -> str:
    """Empty unless two of them would edit one folder."""
    together = _in_one_folder(one for one in recipients if one.in_place)
    return together and f"{together} share a folder, so any edits mix."


def _in_one_folder(members: Iterable[Member]) -> str:
    places: dict[tuple[str | None, str], list[str]] = {}
    for member in members:
        if member.folder:
            places.setdefault((member.machine, member.folder), []).append(member.name)
    for *others, last in places.values():
        if others:
            return f"{', '.join(others)} and {last}"
    return ""


def _in_no_worktree(deliveries: Iterable[Delivery]) -> set[str]:
    return {one.to for one in deliveries if one.change and not one.branch}
