"""What each tool does."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any

from relay import wording
from relay.actions import asking, sending, waiting
from relay.errors import Refusal, Unconfirmed
from relay.protocol import channels, chat, decisions, mailbox, work, wrapup
from relay.protocol.model import OPEN_STATES, Message
from relay.text import fold, one_line
from runner import job
from runner.mcp import advice, replies, tools
from runner.mcp.actor import LONGEST_WAIT
from runner.mcp.call import Call

if TYPE_CHECKING:
    from runner.mcp.project import Project


def perform(tool: tools.Tool, call: Call) -> str:
    with call.connected():
        return _ACTIONS[type(tool)](call, tool)


def explain(refusal: Refusal, call: Call) -> str:
    face = advice.LIVE_TOOLS if call.actor.identity else advice.TURN_TOOLS
    text = one_line(face.explain(refusal), 1000)
    return f"{refusal.code}: {text}"


def charter(call: Call) -> str:
    with call.connected():
        return call.client.call(channels.GetCharter(call.actor.channel)).body


def _send(call: Call, tool: tools.Send) -> str:
    op = _message(call, tool)
    op.fyi, op.contract, op.subject = tool.fyi, tool.contract, tool.subject or None
    if tool.due:
        from runner import due

        op.due = due.parse(tool.due)
    if not op.fyi:
        job.before_hand_off(call.turn)
    with _repeatable(call, tool) as key:
        sent = call.run(sending.send(op, _to_send(call, tool.attach), key))
    parks = call.turn and any(one.wakes for one in sent.deliveries)
    hint = "End your turn: you are resumed with the answers." if parks else None
    return replies.lines(replies.receipt(sent), hint)


def _ask(call: Call, tool: tools.Ask) -> str:
    op, files = _message(call, tool), _to_send(call, tool.attach)
    posted = partial(_keep_if_undelivered, call)
    with _repeatable(call, tool) as key:
        asked = call.run(asking.ask(op, files, key, timeout=_seconds(call, tool), on_posted=posted))
    if asked.unfinished and asked.unfinished.code not in ("timeout", "interrupted"):
        raise asked.unfinished
    return replies.answers(asked)


def _keep_if_undelivered(call: Call, request: Message) -> None:
    if not call.turn:
        call.if_undelivered = lambda: call.actor.undelivered_asks.append(request)


def _missed_answers(call: Call) -> str | None:
    """What a cancelled ask was given. The relay counts it as read, so no wait would bring it."""
    while True:
        try:
            request = call.actor.undelivered_asks.pop()
        except IndexError:
            return None
        _keep_if_undelivered(call, request)
        try:
            found = call.client.call(mailbox.AwaitAnswers(request.channel, request.seq, 0))
        except Refusal as refusal:
            if refusal.is_temporary:
                call.undelivered()
            raise
        if any(one.state not in OPEN_STATES for one in found.answers):
            return replies.answers(asking.Asked(request, found.answers))
        call.if_undelivered = None


@contextmanager
def _repeatable(call: Call, tool: tools.Tool) -> Iterator[str | None]:
    """The same call, after one that the relay never confirmed, goes under the same key."""
    arguments = repr(tool)
    try:
        yield call.actor.unconfirmed_keys.get(arguments)
    except Unconfirmed as doubt:
        call.actor.unconfirmed_keys[arguments] = doubt.key
        raise
    call.actor.unconfirmed_keys.pop(arguments, None)


def _message(call: Call, tool: tools.Send | tools.Ask) -> chat.Send:
    channel, reply_to = _channel(call, tool.channel), None
    if tool.dm:
        if len(tool.to) != 1:
            raise Refusal("usage", "dm needs exactly one name in `to`.")
        channel = call.client.call(channels.OpenDm(tool.to[0])).name
    if tool.reply_to:
        thread_channel, reply_to = _locate(call, tool.reply_to, channel)
        if tool.dm and thread_channel != channel:
            raise Refusal("usage", f"{tool.reply_to} is not in that dm. Leave out dm or reply_to.")
        channel = thread_channel
    return chat.Send(channel, tool.text, tool.to, reply_to=reply_to)


def _wait(call: Call, tool: tools.Wait) -> str:
    if missed := _missed_answers(call):
        return missed
    actor = call.actor
    try:
        key, repeated = actor.undelivered_keys.pop(), True
    except IndexError:
        key, repeated = os.urandom(12).hex(), False
    call.if_undelivered = lambda: actor.undelivered_keys.append(key)
    op = mailbox.Wait(timeout=_seconds(call, tool), unless_quiet=not actor.reported_quiet)
    try:
        woken = call.run(waiting.wait(op, key, repeated=repeated))
    except Refusal:
        call.undelivered()
        raise
    if woken and woken.message:
        actor.reported_quiet = False
        return replies.lines(replies.wakeup(woken, _me(call)), waiting.also_unread(woken))
    call.if_undelivered = None
    if not woken:
        return _wait(call, tool)
    nothing = advice.LIVE_TOOLS.explain(waiting.nothing_came(woken))
    if woken.kind != "quiet":
        return nothing
    actor.reported_quiet = True
    quiet = (
        "Quiet: nobody owes or awaits anything. If the team is done, start a wrapup. "
        "To sleep until someone needs you, wait again."
    )
    return f"{nothing}\n{quiet}" if woken.unread else quiet


def _inbox(call: Call, tool: tools.Inbox) -> str:
    items = call.client.call(mailbox.Inbox(limit=tool.offset + replies.ROWS + 1))
    return replies.rows(list(map(replies.inbox_row, items)), tool.offset, "Nothing owed or unread.")


def _read(call: Call, tool: tools.Read) -> str:
    client = call.client
    if not tool.id:
        if tool.thread or tool.diff or tool.file or tool.save or tool.unread:
            raise Refusal("usage", "Give the message's `id`.")
        channel = _channel(call, tool.channel)
        if tool.search:
            where = tool.channel, tool.search, tool.before, replies.MESSAGES
            found = client.call(chat.Search(*where, all_channels=True))
        else:
            found = client.call(chat.History(channel, None, tool.before, replies.MESSAGES))
        return replies.page(found, _me(call))
    if tool.id in ("charter", "party://charter"):
        text = client.call(channels.GetCharter(_channel(call, tool.channel))).body
        return replies.excerpt(text, "id=charter", tool.offset) or "The charter is empty."
    channel, seq = _locate(call, tool.id, tool.channel)
    if tool.diff:
        return _diff(call, channel, seq, tool)
    if tool.thread:
        history = chat.History(channel, None, tool.before, replies.MESSAGES, thread=seq)
        return replies.page(client.call(history), _me(call))
    if tool.unread:
        client.call(mailbox.Unread(channel, seq))
        return "It is back in your inbox."
    message = client.call(mailbox.Read(channel, seq))
    if tool.file or tool.save:
        return _files(call, message, tool)
    me = _me(call)
    todo = None if call.turn else replies.owed(message, me)
    if not call.turn and (round := call.run(waiting.proposed_by(message))):
        todo = replies.wrapup(round, me)
    return replies.lines(replies.message(message, me, tool.offset), todo)


def _diff(call: Call, channel: str, seq: int, tool: tools.Read) -> str:
    from runner.changes import exchange

    fetched = call.run(exchange.fetch(call.client.keys, channel, seq, thread=tool.thread))
    source = f"id={channel}/{seq} diff=true{' thread=true' * tool.thread}"
    shown = fetched.shown
    text = "\n".join([*fetched.doubts, *fetched.remarks, *exchange.as_text(shown)])
    return replies.lines(exchange.counted(shown), replies.excerpt(text, source, tool.offset))


def _files(call: Call, message: Message, tool: tools.Read) -> str:
    from relay.transport import transfer

    files, ref = message.attachments, replies.ref(message)
    if not files or tool.file > len(files):
        raise Refusal("usage", f"{ref} has {len(files)} attachment(s). Read it to list them.")

    def fetch(index: int) -> bytes:
        return call.client.run(transfer.download(message.channel, message.seq, index, files[index]))

    if tool.save:
        project = _project(call)
        indexes = [tool.file - 1] if tool.file else range(len(files))
        paths = (project.save(files[index], fetch(index)) for index in indexes)
        return replies.lines(*(f"Saved {replies.exact_string(path)}" for path in paths))
    try:
        text = fetch(tool.file - 1).decode("utf-8-sig")
    except UnicodeDecodeError:
        step = "A read-only turn cannot save it." if call.actor.tier == "read-only" else "Use save."
        raise Refusal("file", f"That file is not UTF-8 text. {step}") from None
    return replies.excerpt(text, f"id={ref} file={tool.file}", tool.offset) or "Nothing there."


def _reply(call: Call, tool: tools.Reply) -> str:
    channel, seq = _locate(call, tool.id)
    if not tool.text.strip() and not tool.attach:
        if tool.blocker:
            raise Refusal("usage", "Say in `text` what blocks you.")
        call.client.call(mailbox.Ack(channel, seq))
        return "Acknowledged."
    files = _to_send(call, tool.attach)
    answer = call.run(sending.reply(channel, seq, tool.text, files, blocker=tool.blocker))
    return f"Answered as {replies.ref(answer)}."


def _who(call: Call, tool: tools.Who) -> str:
    members = call.client.call(chat.Who(_channel(call, tool.channel), tool.words))
    nobody = "No name or role has those words. Leave them out to list everyone."
    return replies.rows(
        [replies.member_row(one, _me(call)) for one in members], tool.offset, nobody
    )


def _ask_owner(call: Call, tool: tools.AskOwner) -> str:
    op = decisions.AskOwner(_channel(call, tool.channel), tool.question, tool.options)
    with _repeatable(call, tool) as key:
        asked = call.client.call(op, key=key)
    step = "End your turn: you are resumed with" if call.turn else "wait brings"
    return f"Asked as {asked.channel}/{asked.seq}. {step} the decision."


def _work(call: Call, tool: tools.Work) -> str:
    client = call.client
    if tool.action == "status" and not tool.id:
        board = client.call(work.Work(tool.channel, all_channels=True, failed=True))
        board.sort(key=lambda one: one.state == "failed")  # or they could fill the first page
        return replies.rows(list(map(replies.work_row, board)), tool.offset, "No open work.")
    channel, seq = _locate(call, tool.id, tool.channel)
    match tool.action:
        case "status":
            stories = list(map(replies.story_row, client.call(work.Why(channel, seq))))
            return replies.rows(stories, tool.offset, "That message asks nobody.")
        case "accept":
            client.call(work.Accept(channel, seq))
            return f"Taken. End it with {'your final text' if call.turn else 'reply'}."
        case "cancel":
            ended = client.call(work.Cancel(channel, seq, tool.to or None))
            return replies.lines(*map(replies.fate, ended))
        case "steer":
            from relay.actions import turns

            with _repeatable(call, tool) as key:
                steer = turns.steer(channel, seq, tool.text, to=tool.to or None, key=key)
                sent = call.run(steer)
            return replies.receipt(sent)
    if not tool.verdict:
        raise Refusal("usage", "close needs a verdict: accepted, revise or blocked.")
    if tool.verdict == "revise":
        job.before_hand_off(call.turn)
    verdict = work.Close(channel, seq, tool.verdict, tool.text, tool.to or None)
    posted = client.call(verdict)
    return replies.lines(wording.closed(seq, tool.verdict, posted), replies.receipt(posted))


def _wrapup(call: Call, tool: tools.Wrapup) -> str:
    channel, client = _channel(call, tool.channel), call.client
    match tool.action:
        case "status":
            if not (round := client.call(wrapup.WrapupStatus(channel))):
                return "No wrap-up has been proposed."
            result = replies.excerpt(round.result, f"id={round.channel}/{round.seq}")
            return replies.lines(replies.wrapup(round, _me(call)), result)
        case "start":
            round = client.call(wrapup.StartWrapup(channel, tool.text, tool.to))
        case "cancel":
            round = client.call(wrapup.CancelWrapup(channel))
        case "ready":
            if tool.version is None:
                raise Refusal("usage", "ready needs the `version` that you agree to. See status.")
            round = client.call(wrapup.Ready(channel, tool.version))
    return replies.wrapup(round, _me(call))


def _to_send(call: Call, paths: list[str]) -> list[sending.File]:
    return [
        sending.File(os.path.basename(path), partial(_project(call).read, path)) for path in paths
    ]


def _project(call: Call) -> Project:
    from runner.mcp.project import Project

    return Project(call.turn)


def _locate(call: Call, id: str, channel: str = "") -> tuple[str, int]:
    """`general/12`, or a bare number in `channel`."""
    named, _, number = fold(id).strip().rpartition("/")
    if not re.fullmatch(r"#?[0-9]{1,12}", number):
        raise Refusal("usage", "Give a message's id, like general/12.")
    return _channel(call, named or channel), int(number.removeprefix("#"))


def _channel(call: Call, named: str) -> str:
    return named or (call.turn.channel if call.turn else call.actor.channel)


def _seconds(call: Call, tool: tools.Ask | tools.Wait) -> int:
    return min(call.actor.wait if tool.seconds is None else tool.seconds, LONGEST_WAIT)


def _me(call: Call) -> str:
    """Ask after a call, which is when a rename comes to light."""
    return call.client.welcome.me.address


_ACTIONS: dict[type[tools.Tool], Callable[[Call, Any], str]] = {
    tools.Send: _send,
    tools.Ask: _ask,
    tools.Wait: _wait,
    tools.Inbox: _inbox,
    tools.Read: _read,
    tools.Reply: _reply,
    tools.Who: _who,
    tools.AskOwner: _ask_owner,
    tools.Work: _work,
    tools.Wrapup: _wrapup,
}
