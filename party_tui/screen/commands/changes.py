"""Changes."""

from __future__ import annotations

import asyncio
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

from party_tui.screen.dialogs.document import Document, paragraph
from party_tui.screen.dialogs.prompt import Prompt
from party_tui.screen.main.composer import UPLOADING
from party_tui.screen.main.screen import MainScreen
from party_tui.screen.table import command
from party_tui.screen.text.ink import BOLD, Ink
from party_tui.screen.widgets.rows import Block
from relay.errors import Refusal

if TYPE_CHECKING:
    from party_tui.screen.dialogs.review import Action
    from party_tui.state.review import Review
    from runner.changes.apply import Plan


async def show_review(
    ui: MainScreen, review: Review, actions: Sequence[Action] = ()
) -> Action | None:
    """Applies or sends as the reader says. Gives any other of `actions` that they choose."""
    from party_tui.screen.dialogs.review import ReviewDialog

    offered: list[Action] = [*actions, "apply", "branch", "reverse"]
    if ui.read_only:
        offered = [each for each in offered if each == "thread"]
    while action := await ui.ask(ReviewDialog(review, f"Change #{review.message.seq}", offered)):
        if action == "send":
            review.send()
            ui.go("compose")
            ui.follow_chat()
            return None
        if action in actions:
            return action
        if action == "branch":
            done = await onto_branch(ui, review)
        else:
            done = await take(ui, review, reverse=action == "reverse", agreed=action == "apply")
        if done:
            return None
    if review.comments:
        ui.show_toast("Your comments are kept, and not sent yet.")
    return None


async def onto_branch(ui: MainScreen, review: Review) -> bool:
    wanted = f"party/{review.author.partition('@')[0]}-{review.message.seq}"
    about = "The change is committed on a new branch. Your working tree stays as it is."
    name = await ui.ask(Prompt("Onto a branch", "Its name", wanted, about))
    return bool(name) and await take(ui, review, branch=name, agreed=True)


async def take(
    ui: MainScreen,
    review: Review,
    *,
    reverse: bool = False,
    branch: str | None = None,
    agreed: bool = False,
) -> bool:
    """False if the user backed out. `agreed` saves the question for their own agent's work."""
    from runner.changes import apply

    work_out = partial(apply.plan, review.changes, ui.machine.checkout, reverse=reverse)
    with ui.progress("Trying the change"):
        plan = await asyncio.to_thread(work_out, branch=branch)
    with plan:
        if plan.files and not (agreed and review.own):
            keys = {"ctrl+y": "take it out" if reverse else "apply"}
            title = f"{'Take out' if reverse else 'Apply'} #{review.message.seq}?"
            if not await ui.ask(Document(title, _what_is_written(plan, ui.ink), keys)):
                return False
        subject = f"Apply the change of {review.author} in #{review.message.seq}"
        done = await asyncio.to_thread(plan.carry_out, subject)
    left = ", ".join(each.name for each in plan.omitted[:3])
    ui.show_toast(done + (f" Not carried: {left}." if left else ""), 10)
    return True


def _what_is_written(plan: Plan, ink: Ink) -> list[Block]:
    from party_tui.screen.text.diff import counts, file_sign

    blocks = [paragraph((plan.summary, BOLD)), paragraph()]
    for file in plan.files:
        remarks = "".join(f" · {each}" for each in file.remarks), ink.warn
        name = file_sign(file, ink), (f"{file.label} ", ink.plain)
        blocks.append(paragraph(*name, *counts(file.added, file.removed, ink), remarks))
    return blocks


@command("withdiff", args="[REV]")
async def attach_diff(ui: MainScreen, revision: str) -> None:
    """Attach your uncommitted work, or all since REV, to the message that you send next."""
    from runner.changes.snapshot import uncommitted

    channel = ui.room.here.name
    with ui.progress(f"{UPLOADING} your changes") as moved:
        change = await asyncio.to_thread(uncommitted, ui.machine.checkout, revision or None)
        if not change.files:
            raise Refusal("empty", f"Nothing here differs from {revision or 'the last commit'}.")
        await ui.store.attach(channel, "changes.patch", change.encode(), moved)
    if omitted := change.origin.omitted:
        ui.show_toast(f"Left out: {omitted[0].name}, as {omitted[0].reason}.", 10)
