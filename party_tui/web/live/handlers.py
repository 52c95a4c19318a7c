"""Carrying out what a page asks for."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable
from functools import reduce
from operator import or_
from typing import Any, TypeVar

import msgspec

from party_tui.state import addressing
from party_tui.state.review import Review, comment_on
from party_tui.state.room import Room
from party_tui.web import commands, route
from party_tui.web.commands import Command
from party_tui.web.live.tab import Tab
from party_tui.web.push.sender import Notification
from party_tui.web.route import Route
from party_tui.web.views import change
from party_tui.web.views.composer import replied_to
from relay import mentions
from relay.actions.settings import set_agent
from relay.errors import Refusal
from relay.protocol.channels import ListChannels, OpenDm
from relay.protocol.chat import History, Redact, Send, Who
from relay.protocol.decisions import Decide
from relay.protocol.digest import GetDigest, MarkLooked
from relay.protocol.files import Discard
from relay.protocol.frames import Op
from relay.protocol.guards import ListGrants, PauseAgent, PauseChannel, ResumeChannel, SetGrant
from relay.protocol.mailbox import Ack, MarkRead, Read
from relay.protocol.members import Invite
from relay.protocol.model import Member
from relay.protocol.session import new_secret
from relay.protocol.work import Accept, Cancel, Close, Retry
from relay.transport import links
from runner.changes import exchange

# The relay's operations that a button may carry. Any other is refused, so that a browser
# cannot make itself a token, or anything else that would outlast its being signed out.
_OPERATIONS = (
    *(Decide, Cancel, Retry, Accept, Ack, Close, Read, Redact, Discard),
    *(PauseAgent, PauseChannel, ResumeChannel),
)
_MOST_UNFOLDED = 200

# A handler may give the address that the page should go to.
Handler = Callable[[Tab, Any], Awaitable[str | None]]
H = TypeVar("H", bound=Handler)
_HANDLERS: dict[type[Command], Handler] = {}


def _handles(kind: type[Command]) -> Callable[[H], H]:
    def register(handler: H) -> H:
        _HANDLERS[kind] = handler
        return handler

    return register


async def perform(tab: Tab, encoded: msgspec.Raw) -> str | None:
    try:
        asked: Command | Op[Any] = _decoder.decode(encoded)
    except (msgspec.DecodeError, RecursionError) as error:
        raise Refusal("usage", f"The server does not understand that ({error}).") from None
    if tab.check_access().watch and not (isinstance(asked, Command) and asked.harmless):
        raise Refusal("forbidden", "This device only watches.")
    if isinstance(asked, Command):
        return await _HANDLERS[type(asked)](tab, asked)
    await tab.store.call(asked)
    return None


@_handles(commands.Ping)
async def _ping(tab: Tab, command: commands.Ping) -> None:
    pass


@_handles(commands.Go)
async def _go(tab: Tab, command: commands.Go) -> None:
    await tab.go(route.parse(command.url) or Route("home"))


@_handles(commands.More)
async def _more(tab: Tab, command: commands.More) -> None:
    log = tab.room.here.shown_log
    if log.messages:
        log.reading = log.messages[0 if command.older else -1].seq
    if page := tab.store.load_more(log, older=command.older):
        await page


@_handles(commands.Unfold)
async def _unfold(tab: Tab, command: commands.Unfold) -> None:
    if len(tab.view.unfolded) >= _MOST_UNFOLDED:
        tab.view.unfolded.clear()
    tab.view.unfolded ^= {command.key}
    tab.changed.set()


@_handles(commands.Typing)
async def _typing(tab: Tab, command: commands.Typing) -> None:
    tab.view.typing = command
    tab.changed.set()


@_handles(commands.Seen)
async def _seen(tab: Tab, seen: commands.Seen) -> None:
    tab.hub.notifier.saw(tab.view.device.account, seen.items)
    channel = tab.room.channels.get(seen.channel)
    if channel and seen.up_to:
        tab.room.here.log.reading = None
        if channel.read_seq < seen.up_to:
            await tab.store.call(MarkRead(channel.name, seen.up_to))
    if seen.opened:
        await asyncio.gather(*(tab.store.call(Read(*item)) for item in seen.items))


@_handles(commands.Post)
async def _post(tab: Tab, post: commands.Post) -> None:
    """It waits for the relay however long that takes, and messages keep their order."""
    client = tab.store.client
    async with tab.sending:
        await tab.store.ready.wait()
        await client.call(await _addressed(tab, post), key=post.key)
    if post.channel == tab.room.here.name:
        tab.room.here.new_after = None


async def _addressed(tab: Tab, post: commands.Post) -> Send:
    send = Send(post.channel, post.text, reply_to=post.reply_to or None, files=post.files)
    send.to, send.steer = [post.to] * bool(post.to), post.steer
    send.new_session = post.fresh and not post.steer
    if post.to or not (post.reply_to or post.goes_on_from or post.as_text):
        return send
    client, room = tab.store.client, Room(tab.room.me, post.channel)  # the tab may be elsewhere
    room.here.set_members(await _members(tab, post.channel))
    send.reply_to = replied_to(room, post.text, post.reply_to, post.goes_on_from) or None
    send.literal, named = post.as_text, addressing.known_names(room, post.text)
    if post.as_text:
        send.to = named
    if post.reply_to and not (named or any(mentions.find(post.text, room.here.roster))):
        if not (target := tab.room.find(post.channel, post.reply_to)):
            page = await client.call(History(post.channel, since=post.reply_to - 1, limit=1))
            target = next((each for each in page.messages if each.seq == post.reply_to), None)
        send.to = addressing.asked_again(room, target)
    return send


async def _members(tab: Tab, channel: str) -> list[Member]:
    """Events keep those of a visited channel current, once they have been loaded."""
    await tab.store.client.wait_for_reads()
    known = tab.room.visited.get(channel)
    if known and known.members and not tab.store.outage:
        return list(known.members.values())
    return await tab.store.client.call(Who(channel))


def _review(tab: Tab, url: str) -> Review:
    if tab.view.route.url == url and (found := change.opened(tab.view)):
        return found.review
    raise Refusal("not_found", "That change is no longer open. Open it again.")


@_handles(commands.KeepComment)
async def _keep_comment(tab: Tab, command: commands.KeepComment) -> None:
    review = _review(tab, command.url)
    if rows := review.diff.rows(split=False)[command.first : command.last + 1]:
        review.keep(msgspec.structs.replace(comment_on(rows), text=command.text))


@_handles(commands.SendReview)
async def _send_review(tab: Tab, command: commands.SendReview) -> str:
    review = _review(tab, command.url)
    if not review.comments:
        raise Refusal("usage", "There are no comments to send.")
    send = review.as_send()
    await tab.store.client.call(send, key=review.key())
    review.clear()
    return Route("thread", send.channel, review.message.thread).url


@_handles(commands.Share)
async def _share(tab: Tab, command: commands.Share) -> str:
    tab.store.require_relay()
    client, to = tab.store.client, command.to or None
    sharing = exchange.share(client.keys, command.channel, command.seq, to, command.version)
    try:
        shared = await client.run(sharing)
    except Refusal:
        tab.view.snapshots.outdate(change.Opened)  # it may have grown
        raise
    return Route("chat", shared.channel, shared.seq).url


@_handles(commands.Looked)
async def _looked(tab: Tab, command: commands.Looked) -> None:
    await tab.store.call(MarkLooked(command.until))
    tab.view.snapshots.outdate((GetDigest,))


@_handles(commands.EndGrant)
async def _end_grant(tab: Tab, command: commands.EndGrant) -> None:
    await tab.store.call(SetGrant(command.agent, command.who, "default"))
    tab.view.snapshots.outdate((ListGrants, command.agent))


@_handles(commands.Converse)
async def _converse(tab: Tab, command: commands.Converse) -> str:
    return Route("chat", (await tab.store.call(OpenDm(command.name))).name).url


@_handles(commands.SetAgent)
async def _set_agent(tab: Tab, command: commands.SetAgent) -> None:
    tab.store.require_relay()
    model, effort = command.model.strip() or None, command.effort or None
    await tab.store.client.run(set_agent(command.agent, model, effort))
    tab.view.unfolded.discard(f"set:{command.agent}")
    tab.changed.set()


@_handles(commands.OfferCode)
async def _offer_code(tab: Tab, command: commands.OfferCode) -> None:
    hub, device = tab.hub, tab.view.device
    await tab.store.call(ListChannels())  # only for someone whom the relay still knows
    tab.view.offer = await asyncio.to_thread(
        hub.accounts.offer, hub.site.url, device.account, watch=command.watch, made_by=device.id
    )
    tab.changed.set()


@_handles(commands.OfferInvite)
async def _offer_invite(tab: Tab, command: commands.OfferInvite) -> None:
    hub, org = tab.hub, command.org.strip()
    invite = Invite(command.channel, new_secret(), "guest" if org else "colleague", org)
    link = links.invite_link((await tab.store.call(invite)).url, invite.secret)
    tab.view.offer = await asyncio.to_thread(
        hub.accounts.offer_invite, hub.site.url, link, made_by=tab.view.device.id
    )
    tab.changed.set()


@_handles(commands.Forget)
async def _forget(tab: Tab, command: commands.Forget) -> None:
    device = tab.hub.devices.get(command.device)
    if not device or device.account != tab.view.device.account:
        raise Refusal("not_found", "That device is already signed out.")
    await asyncio.to_thread(tab.hub.devices.forget, device.id)
    tab.hub.notice_changes()


@_handles(commands.SignOut)
async def _sign_out(tab: Tab, command: commands.SignOut) -> None:
    await _forget(tab, commands.Forget(tab.view.device.id))


@_handles(commands.DismissWarning)
async def _dismiss_warning(tab: Tab, command: commands.DismissWarning) -> None:
    await _update_device(tab, warning="")


@_handles(commands.Subscribe)
async def _subscribe(tab: Tab, command: commands.Subscribe) -> None:
    device = tab.view.device
    if command.subscription == device.push:
        return
    pushed = device.pushed
    if command.subscription:
        await tab.hub.sender.check(device.account, command.subscription)
    if not device.push:  # what is already in the inbox is not news
        pushed = {each.name: each.last_seq for each in await tab.store.call(ListChannels())}
    await _update_device(tab, push=command.subscription, push_ended=False, pushed=pushed)


@_handles(commands.TestPush)
async def _test_push(tab: Tab, command: commands.TestPush) -> None:
    test = Notification("Notifications work", "This is the test that you asked for.", "/settings")
    if failure := await tab.hub.sender.send(tab.view.device.id, test):
        raise Refusal("bad_push", f"The push service did not take it: {failure.cause}.")


async def _update_device(tab: Tab, **fields: object) -> None:
    await asyncio.to_thread(tab.hub.devices.update, tab.view.device.id, **fields)
    tab.hub.notice_changes()


_decoder: msgspec.json.Decoder[Any] = msgspec.json.Decoder(reduce(or_, (*_HANDLERS, *_OPERATIONS)))
