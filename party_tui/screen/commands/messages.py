"""With a message."""

from collections.abc import Callable
from typing import Literal

from party_tui.screen.dialogs.document import Document, markdown, paragraph
from party_tui.screen.dialogs.picker import Choice, Picker
from party_tui.screen.dialogs.prompt import Confirm, Prompt
from party_tui.screen.main.screen import MainScreen
from party_tui.screen.table import TABLE, Reserved, command
from party_tui.screen.text.message import UNFOLDS_IN_PLACE, folds
from party_tui.screen.widgets.rows import Block
from party_tui.state import rights
from party_tui.state.advice import SCREEN
from party_tui.state.log import Log
from party_tui.state.room import Topic
from party_tui.state.work import WorkNode
from relay import wording
from relay.actions import options
from relay.errors import Refusal
from relay.protocol.chat import Redact
from relay.protocol.mailbox import Ack
from relay.protocol.model import Delivery, Message
from relay.protocol.work import Accept, Cancel, Close, Retry, Why
from relay.text import one_line

Finder = Callable[[MainScreen, Message], list[Delivery]]
Verdict = Literal["accepted", "revise", "blocked"]

_IN_CONTROL = "whoever asked, or the agent's owner,"
_ERASERS = Reserved(options.has_text, "its author, the author's owner or a channel's moderator")
_JUDGE = Reserved(lambda message: options.closable(message, message.sender or ""), "whoever asked")


def _for_recipients(find: Callable[[Message, str], list[Delivery]]) -> Reserved:
    return Reserved(lambda m: any(find(m, each.to) for each in m.deliveries), "whoever was asked")


def _is_said(ui: MainScreen, message: Message) -> bool:
    return options.has_text(message)


def _folds(ui: MainScreen, message: Message) -> bool:
    return folds(message, ui.prose, ui.chat.text_width)


def _open(ui: MainScreen, message: Message) -> list[Delivery]:
    return rights.cancellable(ui.room, message)


def _stopped(ui: MainScreen, message: Message) -> list[Delivery]:
    return rights.retryable(ui.room, message)


def _unjudged(ui: MainScreen, message: Message) -> list[Delivery]:
    return options.closable(message, ui.room.me)


def _owed(ui: MainScreen, message: Message) -> list[Delivery]:
    return options.owed(message, ui.room.me)


def _not_taken_on(ui: MainScreen, message: Message) -> list[Delivery]:
    return options.acceptable(message, ui.room.me)


async def _which(ui: MainScreen, message: Message, find: Finder, verb: str) -> list[str]:
    """The recipients to act on: in the work tree the selected one, else as the user chooses."""
    addresses = [each.to for each in find(ui, message)]
    branch = ui.pane.selected
    if isinstance(branch, WorkNode) and branch.delivery.seq == message.seq:
        return [branch.delivery.to]
    if len(addresses) == 1:
        return addresses
    choices = [Choice(addresses, [("All of them", ui.ink.plain)])]
    choices += [Choice([to], [ui.status.name(to)]) for to in addresses]
    return await ui.ask(Picker(f"{verb} #{message.seq} for", choices)) or []


@command("actions", "enter", only=("chat", "work"), slash=False, writes=False)
async def actions(ui: MainScreen, key: str) -> None:
    """List what can be done with the selected message."""
    if not (seq := ui.enter_selected()):
        return
    message, ink = await ui.store.fetch(seq), ui.ink
    choices = [
        Choice(each, [(each.summary, ink.plain)], [(key, ink.key) for key in each.key_names[:1]])
        for each in TABLE.values()
        if each.applies and each.applies(ui, message) and ui.allows(each)
    ]
    if chosen := await ui.ask(Picker(f"#{seq} {one_line(message.body, 50)}", choices)):
        await chosen.run(ui, message)


@command("reply", "r", applies=_is_said)
async def reply(ui: MainScreen, message: Message) -> None:
    """Reply to it."""
    ui.composer.reply_to(message.seq)
    ui.go("compose")


@command("thread", "t", applies=lambda ui, message: True, writes=False)
async def thread(ui: MainScreen, message: Message) -> None:
    """Open its thread."""
    log = ui.room.here.thread = Log(message.channel, message.thread or message.seq)
    ui.go("compose")
    ui.flush(Topic.LOG)
    await ui.store.load(log)


@command("copy", "y", applies=lambda ui, message: message.body, writes=False)
async def copy(ui: MainScreen, message: Message) -> None:
    """Copy its text."""
    ui.terminal.copy(message.body)
    ui.show_toast(f"Copied #{message.seq}.")


@command("unfold", "space", applies=_folds, writes=False)
async def unfold(ui: MainScreen, message: Message) -> None:
    """Show all of it, or fold it again."""
    chat = ui.chat
    if len(message.body) > UNFOLDS_IN_PLACE or ui.active != "chat":
        title = f"#{message.seq} from {ui.room.short(message.sender) or 'the relay'}"
        await ui.ask(Document(title, markdown(message.body, ui.prose), source=message))
        return
    row = next((at.row for at in chat.in_view if at.item == chat.selected_index), 0)
    chat.unfolded ^= {message.seq}
    chat.redraw()
    chat.select_key(message.seq, max(row, 0))


@command("why", "e", only=("chat", "work"), applies=lambda _, m: m.deliveries, writes=False)
async def why(ui: MainScreen, message: Message) -> None:
    """Explain where it stands, and what would move it."""
    ink = ui.ink
    blocks: list[Block] = []
    for story in await ui.call(Why(message.channel, message.seq)):
        fate = ui.status.fate(story)
        blocks += [
            paragraph(ui.status.name(story.to), (" ", ink.plain), *fate),
            paragraph((story.story, ink.plain)),
        ]
        if story.chain_turns > 1:
            cost = f", {wording.dollars(story.chain_cost_usd)}" if story.chain_cost_usd else ""
            spent = f"{story.chain_turns} turns, {wording.span(story.chain_seconds)}{cost}"
            blocks.append(
                paragraph((f"In all, with any retries and hand-offs: {spent}", ink.muted))
            )
        if story.next:
            blocks.append(paragraph(*ui.status.next_step(story)))
        blocks.append(paragraph())
    await ui.ask(Document(f"Where #{message.seq} stands", blocks))


@command("cancel", "x", applies=_open, reserved=Reserved(options.cancellable, _IN_CONTROL))
async def cancel(ui: MainScreen, message: Message) -> None:
    """Stop the work that it asked for."""
    if not (recipients := await _which(ui, message, _open, "Cancel")):
        return
    whose = ", ".join(map(ui.room.short, recipients))
    about = f"This stops {whose}, and whatever was handed off: {one_line(message.body)}"
    if await ui.ask(Confirm(f"Cancel #{message.seq}?", about, "stop it")):
        for to in recipients:
            await ui.call(Cancel(message.channel, message.seq, to))


@command("retry", "R", applies=_stopped, reserved=Reserved(options.retryable, _IN_CONTROL))
async def retry(ui: MainScreen, message: Message) -> None:
    """Run it again."""
    for to in await _which(ui, message, _stopped, "Retry"):
        await ui.call(Retry(message.channel, message.seq, to))


@command("verdict", "V", applies=_unjudged, reserved=_JUDGE)
async def verdict(ui: MainScreen, message: Message) -> None:
    """Close your contract as accepted, revise or blocked."""
    meanings: dict[Verdict, str] = {
        "accepted": "it is done",
        "revise": "ask again, with what to change",
        "blocked": "give it up",
    }
    choices = [Choice(v, [(v, ui.ink.key)], [(m, ui.ink.muted)]) for v, m in meanings.items()]
    recipients = await _which(ui, message, _unjudged, "Close")
    title = f"Verdict on #{message.seq}"
    chosen = await ui.ask(Picker(title, choices)) if recipients else None
    if not chosen:
        return
    note: str | None = ""
    cause = ""
    while recipients:
        if chosen != "accepted":
            note = await ui.ask(Prompt(chosen.title(), "Why?", note or "", cause, message.seq))
        if note is None:
            return
        try:
            while recipients:
                await ui.call(Close(message.channel, message.seq, chosen, note, recipients[0]))
                del recipients[0]
        except Refusal as refusal:
            if not note:
                raise
            cause = SCREEN.explain(refusal)


@command("accept", applies=_not_taken_on, reserved=_for_recipients(options.acceptable))
async def accept(ui: MainScreen, message: Message) -> None:
    """Take on this contract."""
    await ui.call(Accept(message.channel, message.seq))


@command("ack", applies=_owed, reserved=_for_recipients(options.owed))
async def ack(ui: MainScreen, message: Message) -> None:
    """End your part without an answer."""
    await ui.call(Ack(message.channel, message.seq))


@command("redact", "D", applies=lambda ui, m: rights.may_erase(ui.room, m), reserved=_ERASERS)
async def redact(ui: MainScreen, message: Message) -> None:
    """Erase it for everyone, for good."""
    about = (
        f"{ui.room.short(message.sender)}: {one_line(message.body)}\n\n"
        "Its text and files are erased from the relay, and its open work is cancelled."
    )
    if await ui.ask(Confirm(f"Erase #{message.seq}?", about, "erase it")):
        await ui.call(Redact(message.channel, message.seq))
