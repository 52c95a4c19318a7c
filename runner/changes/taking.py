"""Applying as a user asked. If that cannot be done, what is advised has been tried, and can."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from relay.errors import NextStep, Refusal
from runner.changes import apply
from runner.changes.exchange import Fetched


def plan(
    fetched: Fetched,
    thread: Fetched | None,
    folder: Path,
    *,
    reverse: bool = False,
    branch: str | None = None,
    mark: bool = False,
) -> apply.Plan:
    """`thread` is the whole of that in which `fetched` is a follow-up."""
    try:
        return apply.plan(fetched.changes, folder, reverse=reverse, branch=branch, mark=mark)
    except apply.Conflict as conflict:
        cause = conflict.message
        if reverse:
            advice = "Those lines were edited since. Undo the later edits first, or this by hand."
            raise Refusal("conflict", f"{cause} {advice}", fetched.asked.step("diff")) from None
        if thread and _has_earlier_edits(thread, fetched, conflict.paths):
            cause += " It builds on earlier changes in its thread."
        else:
            cause, thread = f"{cause} {conflict.origin}".rstrip(), None
        last: Refusal = conflict
        for step in _other_ways(fetched, thread, branch):
            try:
                with follow(step, thread or fetched, folder) as other:
                    is_needless = not (other.files or other.unsettled)
            except Refusal as refusal:
                last = refusal
                continue
            if is_needless:
                raise Refusal("conflict", f"{cause} {other.summary}") from None
            raise Refusal("conflict", cause, step) from None
        raise last from None


def follow(step: NextStep, fetched: Fetched, folder: Path) -> apply.Plan:
    """A step that `plan` advised. `fetched` is the thread, if the step is for that."""
    branch = str(step.get("branch", "")) or None
    return apply.plan(fetched.changes, folder, branch=branch, mark=step["op"] == "apply_marked")


def _other_ways(fetched: Fetched, thread: Fetched | None, branch: str | None) -> Iterator[NextStep]:
    """The nearest to what was asked comes first."""
    if thread and branch:
        yield thread.asked.step("apply_thread", branch=branch)
    if thread or branch:
        yield thread.asked.step("apply_thread") if thread else fetched.asked.step("apply")
    yield (thread or fetched).asked.step("apply_marked")


def _has_earlier_edits(thread: Fetched, fetched: Fetched, paths: list[bytes]) -> bool:
    earlier = thread.changes
    with suppress(ValueError):
        earlier = earlier[: [one.files for one in earlier].index(fetched.changes[0].files)]
    return any(file.paths.intersection(paths) for one in earlier for file in one.files)
