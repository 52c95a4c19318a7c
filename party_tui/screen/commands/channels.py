"""Channels and people."""

import asyncio
from typing import Literal

from party_tui.screen.desk import Desk
from party_tui.screen.dialogs.document import Document, paragraph
from party_tui.screen.dialogs.picker import Choice, Picker
from party_tui.screen.dialogs.prompt import Confirm, Prompt
from party_tui.screen.table import command
from relay.errors import Refusal
from relay.protocol import channels
from relay.protocol.guards import SetGuard
from relay.protocol.members import Invite
from relay.protocol.model import Channel
from relay.protocol.session import new_secret
from relay.transport import links
from runner.identity import enrolment
from runner.identity.home import Identity

Kind = Literal["colleague", "guest", "agent", "self"]
_INVITEES: dict[tuple[Kind, bool], str] = {
    ("colleague", False): "A colleague",
    ("guest", False): "A guest from another org, who sees this channel from now on",
    ("guest", True): "A guest from another org, who also sees its history",
    ("agent", False): "An agent of mine on another machine",
    ("self", False): "My own second machine",
}


def _enter(desk: Desk, channel: Channel) -> None:
    desk.room.channels.setdefault(channel.name, channel)
    desk.open_channel(channel.name)


@command("new", "n", args="NAME")
async def new(desk: Desk, name: str) -> None:
    """Make a channel."""
    _enter(desk, await desk.call(channels.CreateChannel(name)))


@command("dm", args="NAME")
async def dm(desk: Desk, name: str) -> None:
    """Open a direct conversation."""
    _enter(desk, await desk.call(channels.OpenDm(name)))


@command("invite", "I")
async def invite(desk: Desk, typed: str) -> None:
    """Make a one-time link to this channel."""
    ink, channel = desk.ink, desk.room.here.name
    choices = [Choice(who, [(words, ink.plain)]) for who, words in _INVITEES.items()]
    if not (who := await desk.ask(Picker(f"Invite to {desk.room.title(channel)}", choices))):
        return
    request = Invite(channel, new_secret(), who[0], history=who[1])
    if request.kind == "guest":
        request.org = await desk.ask(Prompt("Their org", "Such as globex")) or ""
    elif request.kind == "agent":
        request.agent = await desk.ask(Prompt("The agent's name", "Such as builder")) or ""
    if request.kind in ("guest", "agent") and not (request.org or request.agent):
        return
    invitation = await desk.call(request)
    line = f"party join {links.invite_link(invitation.url, request.secret)}"
    desk.terminal.copy(line)
    until = desk.status.clock(invitation.expires)
    blocks = [
        paragraph((f"Send them this command. It works once, until {until}.\n", ink.plain)),
        paragraph((line, ink.code)),
        paragraph(
            ("\nIt is on your clipboard. If not, `party invite` prints one to copy.", ink.muted)
        ),
    ]
    if links.parse(invitation.url).is_local:
        reach = "`party relay --listen 0.0.0.0:7447` and invite again."
        warning = f"\nThis link works only on this machine. To reach others, run {reach}"
        blocks.append(paragraph((warning, ink.warn)))
    await desk.ask(Document(f"Invite to {desk.room.title(channel)}", blocks))


@command("add", args="NAME")
async def add(desk: Desk, name: str) -> None:
    """Put your agent, or a colleague, in this channel."""
    await desk.call(channels.AddToChannel(desk.room.here.name, name))


@command("remove", args="NAME")
async def remove(desk: Desk, name: str) -> None:
    """Take a member and their agents out of this channel."""
    channel, address = desk.room.here.name, desk.room.here.roster.resolve(name)
    about = f"The open work of {address} in {desk.room.title(channel)} fails."
    if await desk.ask(Confirm(f"Remove {address}?", about, "remove")):
        await desk.call(channels.RemoveFromChannel(channel, address))


@command("guard", args="N|off")
async def guard(desk: Desk, typed: str) -> None:
    """Wait for a human after this many agent messages in a row."""
    if typed != "off" and not typed.isdecimal():
        raise Refusal("usage", "Give a number or off: /guard 50.")
    limit = 0 if typed == "off" else int(typed[:9])
    await desk.call(SetGuard(desk.room.here.name, limit))
    desk.say(f"The loop guard is {f'at {limit}' if limit else 'off'}.")


@command("leave")
async def leave(desk: Desk, typed: str) -> None:
    """Leave this channel, with your agents."""
    channel = desk.room.here.name
    about = "Your agents leave with you. Only a member can bring you back."
    if await desk.ask(Confirm(f"Leave {desk.room.title(channel)}?", about, "leave")):
        await desk.call(channels.LeaveChannel(channel))
        desk.room.channels.pop(channel, None)
        desk.session.enter_any()


@command("archive")
async def archive(desk: Desk, typed: str) -> None:
    """Make this channel read-only."""
    channel = desk.room.here.name
    about = "Its open work fails, and nobody can post in it again."
    if await desk.ask(Confirm(f"Archive {desk.room.title(channel)}?", about, "archive")):
        await desk.call(channels.Archive(channel))


@command("join", args="LINK")
async def join(desk: Desk, link: str) -> None:
    """Redeem an invite, and switch to its relay."""
    if desk.machine.is_demo:
        raise Refusal("usage", "The demo forgets everything. Quit it, then run `party join LINK`.")
    link, _, name = link.removeprefix("party join ").partition(" --name ")
    known = set(desk.room.channels)
    try:
        joined = await asyncio.to_thread(enrolment.join, desk.machine.home, link, name or None)
    except Refusal as refusal:
        if refusal.code not in ("name_taken", "invalid_name"):
            raise
        if name := await desk.ask(Prompt(refusal.message, "Your name")) or "":
            await join(desk, f"{link} --name {name}")
        return
    if joined.slot != desk.machine.identity.slot:
        desk.app.exit(joined)
        return
    for channel in await desk.call(channels.ListChannels()):
        if channel.name not in known:
            _enter(desk, channel)


@command("as", args="[NAME]")
async def switch_identity(desk: Desk, typed: str) -> None:
    """Switch to another identity or relay of this home."""
    home, ink = desk.machine.home, desk.ink

    def choice(each: Identity) -> Choice[Identity]:
        name = each.address, ink.name(each.address, agent=each.kind == "agent")
        now = [("now", ink.good)] if each.slot == desk.machine.identity.slot else []
        return Choice(each, [name, (f"  {each.kind} on {each.place}", ink.muted)], now)

    choices = [choice(each) for each in sorted(home.identities(), key=lambda i: i.kind == "agent")]
    if chosen := await desk.ask(Picker("Act as", choices, typed=typed)):
        await asyncio.to_thread(home.token, chosen)  # a locked keyring is reported here
        desk.app.exit(chosen)
