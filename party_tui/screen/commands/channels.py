"""Channels and people."""

import asyncio
from typing import Literal

from party_tui.screen.dialogs.document import Document, paragraph
from party_tui.screen.dialogs.picker import Choice, Picker
from party_tui.screen.dialogs.prompt import Confirm, Prompt
from party_tui.screen.main.screen import MainScreen
from party_tui.screen.table import command
from party_tui.state.addressing import is_mine
from relay.actions import linking
from relay.errors import Refusal
from relay.protocol import channels
from relay.protocol.guards import SetGuard
from relay.protocol.members import Invite
from relay.protocol.model import Channel
from relay.protocol.session import new_secret
from relay.transport import links
from runner.identity import enrolment
from runner.identity.home import Identity

Kind = Literal["colleague", "guest", "agent", "self", "machine"]
_INVITEES: dict[tuple[Kind, bool], str] = {
    ("colleague", False): "A colleague",
    ("guest", False): "A guest from another org, who sees this channel from now on",
    ("guest", True): "A guest from another org, who also sees its history",
    ("agent", False): "An agent of mine on another machine",
    ("machine", False): "A machine that serves any number of my agents, and nothing more",
    ("self", False): "My own second machine",
}


def _enter(ui: MainScreen, channel: Channel) -> None:
    ui.room.channels.setdefault(channel.name, channel)
    ui.open_channel(channel.name)


@command("new", "n", args="NAME")
async def new(ui: MainScreen, name: str) -> None:
    """Make a channel."""
    _enter(ui, await ui.call(channels.CreateChannel(name)))


@command("dm", args="NAME")
async def dm(ui: MainScreen, name: str) -> None:
    """Open a direct conversation."""
    _enter(ui, await ui.call(channels.OpenDm(name)))


@command("invite", "I")
async def invite(ui: MainScreen, typed: str) -> None:
    """Make a one-time link to this channel."""
    ui.store.require_relay()
    await ui.store.ready.wait()
    ink, channel = ui.ink, ui.room.here.name
    welcome, moderates = ui.store.client.welcome, ui.room.channel.moderator
    allowed = {"colleague": not welcome.is_guest, "guest": moderates or welcome.me.admin}
    choices = [
        Choice(who, [(words, ink.plain)])
        for who, words in _INVITEES.items()
        if allowed.get(who[0], True)
    ]
    if not (who := await ui.ask(Picker(f"Invite to {ui.room.title(channel)}", choices))):
        return
    request = Invite(channel, new_secret(), who[0], history=who[1])
    if request.kind == "guest":
        request.org = await ui.ask(Prompt("Their org", "Such as globex")) or ""
    elif request.kind == "agent":
        request.agent = await ui.ask(Prompt("The agent's name", "Such as builder")) or ""
    elif request.kind == "machine":
        request.machine = await ui.ask(Prompt("The machine's name", "Such as buildbox")) or ""
    named = request.org or request.agent or request.machine
    if request.kind not in ("colleague", "self") and not named:
        return
    ui.store.require_relay()
    client = ui.store.client
    invitation, link = await client.run(linking.invite(request, client.keys))
    line = f"party join {link}"
    ui.terminal.copy(line)
    until = ui.status.clock(invitation.expires)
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
    await ui.ask(Document(f"Invite to {ui.room.title(channel)}", blocks))


@command("add", args="NAME")
async def add(ui: MainScreen, name: str) -> None:
    """Put your agent, or a colleague, in this channel."""
    await ui.call(channels.AddToChannel(ui.room.here.name, name))


@command("remove", args="NAME")
async def remove(ui: MainScreen, name: str) -> None:
    """Take a member and their agents out of this channel."""
    channel, address = ui.room.here.name, ui.room.here.roster.resolve(name)
    if not (ui.room.channel.moderator or is_mine(ui.room, address)):
        raise Refusal("forbidden", f"Only a channel's moderators may /remove {address}.")
    about = f"The open work of {address} in {ui.room.title(channel)} fails."
    about += " For a person, their org's unused invites to it end."
    if await ui.ask(Confirm(f"Remove {address}?", about, "remove")):
        await ui.call(channels.RemoveFromChannel(channel, address))


@command("guard", args="N|off")
async def guard(ui: MainScreen, typed: str) -> None:
    """Wait for a human after this many agent messages in a row."""
    if typed != "off" and not typed.isdecimal():
        raise Refusal("usage", "Give a number or off: /guard 50.")
    limit = 0 if typed == "off" else int(typed[:9])
    await ui.call(SetGuard(ui.room.here.name, limit))
    ui.show_toast(f"The loop guard is {f'at {limit}' if limit else 'off'}.")


@command("leave")
async def leave(ui: MainScreen, typed: str) -> None:
    """Leave this channel, with your agents."""
    channel = ui.room.here.name
    about = "Your agents leave with you. Only a member can bring you back."
    if await ui.ask(Confirm(f"Leave {ui.room.title(channel)}?", about, "leave")):
        await ui.call(channels.LeaveChannel(channel))
        ui.room.channels.pop(channel, None)
        ui.store.enter_any()


@command("archive")
async def archive(ui: MainScreen, typed: str) -> None:
    """Make this channel read-only."""
    channel = ui.room.here.name
    if not ui.room.channel.moderator:
        raise Refusal("forbidden", "Only a channel's moderators may /archive it.")
    about = "Its open work fails, and nobody can post in it again."
    if await ui.ask(Confirm(f"Archive {ui.room.title(channel)}?", about, "archive")):
        await ui.call(channels.Archive(channel))


@command("join", args="LINK")
async def join(ui: MainScreen, link: str) -> None:
    """Redeem an invite, and switch to its relay."""
    if ui.machine.is_demo:
        raise Refusal("usage", "The demo forgets everything. Quit it, then run `party join LINK`.")
    link, _, name = link.removeprefix("party join ").partition(" --name ")
    known = set(ui.room.channels)
    own = Confirm("Did you make this link?", enrolment.KEYED_LINK, "join")
    if links.key_secret(link) and not await ui.ask(own):
        return
    try:
        joined = await asyncio.to_thread(
            enrolment.join, ui.machine.home, link, name or None, is_own=lambda: True
        )
    except Refusal as refusal:
        if refusal.code not in ("name_taken", "invalid_name"):
            raise
        if name := await ui.ask(Prompt(refusal.message, "Your name")) or "":
            await join(ui, f"{link} --name {name}")
        return
    if joined.kind == "machine":
        ui.show_toast("This machine is linked. `party serve` in a folder makes an agent there.", 10)
        return
    # Only a new connection has the key that a link brought.
    if joined.slot != ui.machine.identity.slot or links.key_secret(link):
        ui.app.exit(joined)
        return
    for channel in await ui.call(channels.ListChannels()):
        if channel.name not in known:
            _enter(ui, channel)


@command("as", args="[NAME]")
async def switch_identity(ui: MainScreen, typed: str) -> None:
    """Switch to another identity or relay of this home."""
    home, ink = ui.machine.home, ui.ink

    def choice(each: Identity) -> Choice[Identity]:
        name = each.address, ink.name(each.address, agent=each.kind == "agent")
        now = [("now", ink.good)] if each.slot == ui.machine.identity.slot else []
        return Choice(each, [name, (f"  {each.kind} on {each.place}", ink.muted)], now)

    members = (each for each in home.identities() if each.kind != "machine")
    choices = [choice(each) for each in sorted(members, key=lambda i: i.kind == "agent")]
    if chosen := await ui.ask(Picker("Act as", choices, typed=typed)):
        await asyncio.to_thread(home.token, chosen)  # a locked keyring is reported here
        ui.app.exit(chosen)
