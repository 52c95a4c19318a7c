"""Changes."""

from __future__ import annotations

import asyncio
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from party_tui.screen.dialogs.document import Document, paragraph
from party_tui.screen.dialogs.picker import Choice, Picker
from party_tui.screen.dialogs.prompt import Prompt
from party_tui.screen.main.composer import UPLOADING
from party_tui.screen.main.screen import MainScreen
from party_tui.screen.table import Reserved, command
from party_tui.screen.text.ink import BOLD, Ink
from party_tui.screen.text.message import change_size, counts
from party_tui.screen.widgets.rows import Block
from party_tui.state.addressing import is_mine
from relay.actions import options
from relay.actions.changes import PATCH_ENDINGS
from relay.advice import purpose
from relay.errors import Refusal
from relay.protocol.model import Message

if TYPE_CHECKING:
    from party_tui.screen.dialogs.review import Action
    from party_tui.state.review import Review
    from runner.changes.applying.apply import Plan
    from runner.changes.applying.rivals import Kept
    from runner.changes.exchange import Fetched
    from runner.changes.patch import FileDiff

_UNSENT = "Your comments are kept, and not sent yet."


def _has_change(ui: MainScreen, message: Message) -> bool:
    is_my_request = message.sender == ui.room.me and options.requests(message)
    files = [] if is_my_request else message.attachments
    patches = (file.name.lower().endswith(PATCH_ENDINGS) for file in files)
    return bool(message.change or any(each.change for each in message.deliveries) or any(patches))


def _makers(message: Message) -> list[str]:
    if message.change and message.sender:
        return [message.sender]
    return [each.to for each in message.deliveries if each.change]


def _mine(ui: MainScreen, message: Message) -> list[str]:
    """My agents whose change it has."""
    return [each for each in _makers(message) if is_mine(ui.room, each)]


async def _whose(ui: MainScreen, message: Message) -> str | None:
    """The recipient whose change is meant: empty if it is the message's own, None on Esc."""
    made = [(each.to, each.change) for each in message.deliveries if each.change]
    if message.change or not made:
        return ""
    choices = [Choice(to, [ui.status.name(to)], change_size(size, ui.ink)) for to, size in made]
    return await ui.ask(Picker("Whose change?", choices)) if made[1:] else made[0][0]


async def _fetch(ui: MainScreen, message: Message, to: str, *, thread: bool = False) -> Review:
    from party_tui.state.review import fetch_review

    return await fetch_review(ui.store, message, to or None, thread=thread)


@command("diff", "C", applies=_has_change, writes=False, label="review")
async def review_change(ui: MainScreen, message: Message, to: str | None = None) -> None:
    """Review its change: read it, comment on lines, apply it."""
    if (to := to or await _whose(ui, message)) is None:
        return
    more: list[Action] = ["thread", "share"] if _mine(ui, message) else ["thread"]
    match await show_review(ui, await _fetch(ui, message, to), more):
        case "thread":
            await show_review(ui, await _fetch(ui, message, to, thread=True), title="Thread of")
        case "share":
            await share(ui, message, to)


@command("apply", "A", applies=_has_change)
async def apply_change(ui: MainScreen, message: Message) -> None:
    """Apply its change to the checkout that you are in."""
    if (to := await _whose(ui, message)) is not None:
        await take(ui, await _fetch(ui, message, to))


@command("branch", applies=_has_change)
async def branch_change(ui: MainScreen, message: Message) -> None:
    """Commit its change on a new branch, and leave your working tree as it is."""
    if (to := await _whose(ui, message)) is not None:
        await onto_branch(ui, await _fetch(ui, message, to))


@command("reverse", applies=_has_change)
async def reverse_change(ui: MainScreen, message: Message) -> None:
    """Take its change out of your checkout."""
    if (to := await _whose(ui, message)) is not None:
        await take(ui, await _fetch(ui, message, to), reverse=True)


@command("share", applies=_mine, reserved=Reserved(_makers, "the agent's owner"))
async def share(ui: MainScreen, message: Message, to: str | None = None) -> None:
    """Post your agent's change to the thread, for everyone there to read."""
    from runner.changes import exchange

    if (to := to or await _whose(ui, message)) is None:
        return
    about = f"Everyone in {ui.room.title(message.channel)} can then read and apply it."
    fetched = (await _fetch(ui, message, to)).fetched
    blocks = _what_is_shared(fetched, about, ui.ink)
    if await ui.ask(Document(f"Share the change of #{message.seq}?", blocks, {"ctrl+y": "share"})):
        ui.store.require_relay()
        client, which = ui.store.client, (message.channel, message.seq, to or None)
        await client.run(exchange.share(client.keys, *which, fetched.version))


def _what_is_shared(fetched: Fetched, about: str, ink: Ink) -> list[Block]:
    blocks = [paragraph((about, BOLD)), *(paragraph((one, ink.warn)) for one in fetched.doubts)]
    blocks.append(paragraph())
    for change in fetched.shown:
        blocks += _listed(change.files, ink)
        named = change.for_others().origin.omitted
        blocks += [paragraph((one.name, ink.plain), (" · only named", ink.warn)) for one in named]
    return blocks


def _contest(ui: MainScreen, message: Message) -> Message | None:
    """The request to several that it is, or that it answers."""
    if options.requests(message)[1:]:
        return message
    request = ui.store.message(message.reply_to, message.channel) if message.reply_to else None
    rivals = [each.to for each in options.requests(request)] if request else []
    return request if rivals[1:] and message.sender in rivals else None


@command("bakeoff", "B", applies=_contest, writes=False)
async def bakeoff(ui: MainScreen, message: Message) -> None:
    """Compare its answers and changes side by side, and keep one."""
    from party_tui.screen.commands.agents import put_question
    from party_tui.screen.dialogs.bakeoff import Bakeoff, whole_entry

    author, message = message.sender, _contest(ui, message) or message
    column = next((at for at, one in enumerate(options.requests(message)) if one.to == author), 0)
    while choice := await ui.ask(dialog := Bakeoff(message, column)):
        message, (action, column) = await ui.store.fetch(message.seq), choice
        chosen = options.requests(message)[column]
        if action == "decide":
            if decision := dialog.decision:
                await put_question(ui, decision)
            continue
        if action == "review":
            if await show_review(ui, await whole_entry(ui.store, message, chosen)):
                return
            continue
        if action == "keep" and dialog.has_change(chosen):
            review = await whole_entry(ui.store, message, chosen)
            if not await take(ui, review, agreed=True):
                continue
        elif action == "keep":
            ui.show_toast(f"{ui.room.short(chosen.to)} changed no file, so nothing was applied.")
        revision = dialog.revisions.get(chosen.to)
        ui.composer.reply_to(revision.seq if revision else chosen.answer_seq)
        ui.go("compose")
        return


async def show_review(
    ui: MainScreen, review: Review, actions: Sequence[Action] = (), title: str = "Change"
) -> Action | None:
    """Applies or sends as the reader says. Gives the action that ended it, or one of `actions`."""
    from party_tui.screen.dialogs.review import ReviewDialog

    offered: list[Action] = [*actions, "apply", "branch", "reverse"]
    if ui.read_only:
        offered = [each for each in offered if each == "thread"]
    while action := await ui.ask(ReviewDialog(review, f"{title} #{review.message.seq}", offered)):
        if action == "send":
            review.send()
            ui.go("compose")
            ui.follow_chat()
            return action
        if action in actions:
            return action
        if action == "branch":
            done = await onto_branch(ui, review)
        else:
            done = await take(ui, review, reverse=action == "reverse", agreed=action == "apply")
        if done:
            return action
    if review.comments:
        ui.show_toast(_UNSENT)
    return None


async def onto_branch(ui: MainScreen, review: Review) -> bool:
    wanted = f"party/{review.fetched.authors[-1].partition('@')[0]}-{review.message.seq}"
    about = "The change is committed on a new branch. Your working tree stays as it is."
    name = await ui.ask(Prompt("Onto a branch", "Its name", wanted, about, review.message.seq))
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
    from runner.changes import exchange
    from runner.changes.applying import taking

    ui.store.require_relay()  # or it would be applied at some later time
    there = [] if branch else await _rivals_here(ui, review.fetched)
    if not (reverse or await _make_way(ui, there)):
        return False
    client = ui.store.client
    with ui.progress("Trying the change"):
        thread = await client.run(exchange.fetch_thread(client.keys, review.fetched))
        plan, fetched, obstacle = await _work_out(ui, review.fetched, thread, reverse, branch)
    with plan:
        if plan.files and (obstacle or plan.warning or not (agreed and fetched.own)):
            keys = {"ctrl+y": "take it out" if reverse else "apply"}
            title = f"{'Take out' if reverse else 'Apply'} #{review.message.seq}?"
            caution = " ".join([*([] if reverse else fetched.unfinished), obstacle]).strip()
            if not await ui.ask(Document(title, _what_is_written(plan, caution, ui.ink), keys)):
                return False
        subject = f"Apply the change of {', '.join(fetched.authors)} in #{review.message.seq}"
        done = await asyncio.to_thread(plan.carry_out, subject)
    if thread and not (branch or reverse):
        fetched = await asyncio.to_thread(taking.as_it_stands, fetched, thread, ui.machine.checkout)
    left = ", ".join(each.name for each in plan.omitted[:3])
    done += f" Not carried: {left}." if left else ""
    done = " ".join([done, *fetched.other_changes[:2]])
    if reverse and (lost := await asyncio.to_thread(_lost_edits, there, ui.machine.checkout)):
        await ui.ask(_notes("Taken out", [done, "", *lost], ui.ink))
    if plan.unsettled:  # too much for a toast, and needed for longer
        lines = [done, "", *(one.sentence for one in plan.unsettled)]
        if plan.way_back:
            lines += ["", f"To undo this instead, before you edit them: {plan.way_back}"]
        await ui.ask(_notes("Conflicts", lines, ui.ink))
    ui.show_toast(f"{done} {_UNSENT}" if review.comments else done, 10)
    return True


def _notes(title: str, lines: list[str], ink: Ink) -> Document:
    return Document(title, [paragraph((line, ink.plain)) for line in lines], {})


async def _rivals_here(ui: MainScreen, chosen: Fetched) -> list[Kept]:
    from runner.changes.applying import rivals

    client = ui.store.client
    with ui.progress("Trying the change"):
        others = await client.run(rivals.fetch(client.keys, chosen))
        return await asyncio.to_thread(rivals.in_checkout, others, chosen, ui.machine.checkout)


def _lost_edits(were_there: list[Kept], folder: Path) -> list[str]:
    """What taking one contestant's change out did to the others that were kept with it."""
    from runner.changes.applying import rivals

    return [
        f"{rivals.lost_edits(one)} To put those back: /bakeoff {one.asked.seq}, and keep it."
        for one, was_whole in were_there
        if was_whole and not rivals.is_applied(one, folder)
    ]


async def _make_way(ui: MainScreen, there: list[Kept]) -> bool:
    """Offers to take out what was kept before of the same request. False if the user backed out."""
    from party_tui.state.review import Review

    for kept in there:
        rival = kept.rival
        other = {"swap": "Take it out first"} if kept.is_whole else {"stop": "Change nothing"}
        labels = other | {"both": "Keep both"}
        choices = [Choice(key, [(label, ui.ink.plain)]) for key, label in labels.items()]
        choice = await ui.ask(Picker("Instead of the other?", choices, about=kept.sentence))
        if choice == "swap":
            request = await ui.store.fetch(rival.asked.seq)
            if not await take(ui, Review(ui.store, request, rival), reverse=True):
                return False
        elif choice != "both":
            return False
    return True


async def _work_out(
    ui: MainScreen, fetched: Fetched, thread: Fetched | None, reverse: bool, branch: str | None
) -> tuple[Plan, Fetched, str]:
    """If it cannot be done as asked: the nearest that can, what that takes, and why."""
    from runner.changes.applying import taking

    folder = ui.machine.checkout
    work_out = partial(taking.plan, fetched, thread, folder, reverse=reverse, branch=branch)
    try:
        return await asyncio.to_thread(work_out), fetched, ""
    except Refusal as refusal:
        step = refusal.next
        if refusal.code != "conflict" or not step or step["op"] == "diff":
            raise
        fetched = thread if thread and step.get("thread") else fetched
        plan = await asyncio.to_thread(taking.follow, step, fetched, folder)
        return plan, fetched, f"{refusal.message} You can {purpose(step)}:"


def _what_is_written(plan: Plan, caution: str, ink: Ink) -> list[Block]:
    blocks = [paragraph((caution, ink.warn)), paragraph()] if caution else []
    blocks += [paragraph((plan.summary, BOLD)), paragraph()]
    if plan.warning:
        blocks += [paragraph((plan.warning, ink.warn)), paragraph()]
    return blocks + _listed(plan.files, ink)


def _listed(files: Sequence[FileDiff], ink: Ink) -> list[Block]:
    from party_tui.screen.text.diff import file_sign

    blocks = []
    for file in files:
        remarks = "".join(f" · {each}" for each in file.remarks), ink.warn
        name = file_sign(file, ink), (f"{file.label} ", ink.plain)
        blocks.append(paragraph(*name, *counts(file.added, file.removed, ink), remarks))
    return blocks


@command("withdiff", args="[REV]")
async def attach_diff(ui: MainScreen, revision: str) -> None:
    """Attach your uncommitted work, or all since REV, to the message that you send next."""
    from runner.changes.exchange import uncommitted

    channel = ui.room.here.name
    with ui.progress(f"{UPLOADING} your changes") as moved:
        file, left_out = await asyncio.to_thread(uncommitted, ui.machine.checkout, revision or None)
        await ui.store.attach(channel, file.name, file.read(), moved)
    if left_out:
        ui.show_toast(" ".join(left_out[:3]), 10)
