"""Applying as a user asked. If that cannot be done, what is advised has been tried, and can."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from relay.errors import NextStep, Refusal
from runner.changes.applying import apply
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
    """`thread` is all that the author of `fetched` changed in its thread, if that is more."""
    try:
        return apply.plan(fetched.changes, folder, reverse=reverse, branch=branch, mark=mark)
    except apply.Conflict as conflict:
        cause = conflict.message
        if reverse:
            raise _why_it_stays(cause, fetched, None if branch else thread, folder) from None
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
    branch, mark = str(step.get("branch", "")) or None, step["op"] == "apply_marked"
    return apply.plan(fetched.changes, folder, reverse="reverse" in step, branch=branch, mark=mark)


def as_it_stands(fetched: Fetched, thread: Fetched | None, folder: Path) -> Fetched:
    """Once it is applied. If the checkout has the rest of its thread too, it leaves nothing out."""
    if thread and not thread.withheld:
        with suppress(Refusal), apply.plan(thread.changes, folder) as rest:
            if not rest.files:
                return fetched._replace(earlier=(), later=())
    return fetched


def _why_it_stays(cause: str, fetched: Fetched, thread: Fetched | None, folder: Path) -> Refusal:
    if thread and fetched.later:
        step = thread.asked.step("apply_thread", reverse=True)
        with suppress(Refusal), follow(step, thread, folder) as other:
            if other.files:
                return Refusal(
                    "conflict", f"{cause} Later changes in its thread build on it.", step
                )
    advice = (
        "Those lines were edited since, or marked as conflicts. Use the undo that was printed with "
        "the marks, undo your edits first, or undo the change by hand."
    )
    return Refusal("conflict", f"{cause} {advice}", fetched.asked.step("diff"))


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
    # A file that it renames conflicts under its new name.
    edits = (file for one in fetched.changes for file in one.files if file.path in paths)
    names = {*paths, *(name for file in edits for name in file.paths)}
    return any(file.paths & names for one in earlier for file in one.files)
