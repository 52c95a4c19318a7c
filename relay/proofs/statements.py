"""What each operation claims.

To prove one more, give it a function in `STATEMENTS`, have its handler keep `call.proof`, and
check that in `runner.trust`. A function may first look things up, as any action does.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import msgspec

from relay import names
from relay.actions import Action, call
from relay.proofs import claims, naming, texts
from relay.proofs.claims import Claim, Terms, text_digest
from relay.proofs.keys import Keys
from relay.protocol.model import Decision, Message
from relay.protocol.session import Welcome
from relay.text import fold

if TYPE_CHECKING:
    from relay.protocol.chat import Send
    from relay.protocol.decisions import AskOwner, Decide
    from relay.protocol.guards import SetGrant
    from relay.protocol.machines import SetSetting
    from relay.protocol.mailbox import Reply
    from relay.protocol.members import Rename
    from relay.protocol.serving import AskApproval, Finish
    from relay.protocol.work import Close, Retry
    from relay.protocol.wrapup import StartWrapup

Stated = Action[Claim | None]


class Context(NamedTuple):
    keys: Keys
    welcome: Welcome
    authors: dict[str, dict[int, str | None]]  # of messages that the user has been shown
    files: dict[str, str]  # the marks of this client's uploads
    check_shown: Callable[[Decision], None]

    def channel(self, named: str = "") -> str:
        if self.keys.terms:
            return msgspec.json.decode(self.keys.terms, type=Terms).channel
        return names.channel_key(named or self.welcome.channel or "")

    def message(
        self, channel: str, to: list[str], body: str, subject: str | None, files: list[str]
    ) -> Claim:
        # An id from `transfer.upload` ends in its file's mark, and so outlives the client.
        marks = [self.files.get(id) or id.rpartition("-")[2] for id in dict.fromkeys(files)]
        text = text_digest(body, subject, marks)
        return Claim(kind="message", channel=self.channel(channel), to=to, text=text)

    @staticmethod
    def agent_behind(message: Message) -> str | None:
        """Whom a human's reply to it would wake."""
        return message.sender if message.from_agent and message.kind != "decision" else None


def _send(op: Send, context: Context) -> Stated:
    channel = context.channel(op.channel)
    to = op.to or ([] if op.literal else naming.mentioned(op.body))
    # A word such as `@property(` may name nobody, which only the relay can tell.
    may_imply = op.reply_to is not None or channel.startswith("dm-")
    if may_imply and not (op.to or op.fyi or context.keys.terms or _names_an_agent(to, context)):
        to = to + (yield from _implied(channel, op.reply_to, context))
    claim = context.message(channel, [] if op.fyi else to, op.body, op.subject, op.files)
    claim.seq, claim.value = op.reply_to, op.steer or ""
    return claim


def _names_an_agent(to: list[str], context: Context) -> bool:
    agents = context.welcome.key_paths if to else ()
    return any(naming.includes(to, name, context.keys.org) for name in agents)


def _implied(channel: str, reply_to: int | None, context: Context) -> Action[list[str]]:
    """Whom a message goes to that names nobody."""
    if reply_to is not None and context.keys.is_root:
        if reply_to in context.authors.get(channel, ()):
            agent = context.authors[channel][reply_to]
        else:
            under = yield from _message(channel, reply_to)
            agent = context.agent_behind(under) if under else None
        if agent:
            return [agent]
    if not channel.startswith("dm-"):
        return []
    from relay.protocol.channels import ListChannels

    peers = (one.peer for one in (yield from call(ListChannels())) if fold(one.name) == channel)
    return [peer for peer in peers if peer and _is_named_after(channel, peer, context)]


def _is_named_after(channel: str, peer: str, context: Context) -> bool:
    """The user sees a conversation's name, so the relay cannot put just anyone behind it."""
    name = names.split_address(peer)[0]
    former = (path.rpartition(":")[2] for path in context.welcome.key_paths.get(name, ()))
    return any(f"-{one.partition('#')[0][:12]}-" in f"{channel}-" for one in (name, *former))


def _message(channel: str, seq: int) -> Action[Message | None]:
    from relay.protocol.chat import History

    page = yield from call(History(channel, since=max(seq - 1, 0), limit=1))
    return next((one for one in page.messages if one.seq == seq), None)


def _reply(op: Reply, context: Context) -> Stated:
    claim = context.message(op.channel, [], op.body, None, op.files)
    if context.keys.is_root:
        claim.to = yield from _implied(claim.channel, op.seq, context)
    elif (request := (yield from _message(claim.channel, op.seq))) and (
        asked := claims.read(request.proof)
    ):
        claim.re = [*(asked.terms.chain if asked.terms else ()), asked.id]
    return claim


def _close(op: Close, context: Context) -> Stated:
    from relay.protocol.work import Why

    to = [op.to] if op.to and op.verdict == "revise" else []
    if op.verdict == "revise" and not to:
        stories = yield from call(Why(op.channel, op.seq))
        to = [one.to for one in stories if one.contract and not one.contract.verdict]
    return context.message(op.channel, to, *texts.verdict(op), [])


def _finish(op: Finish, context: Context) -> Claim | None:
    if op.outcome != "done" and op.detail:
        return context.message("", [], op.detail, None, [])
    if not (op.body.strip() or op.files):
        return None
    to = naming.mentioned(op.body, opening_lines=True)
    return context.message("", to, texts.final_text(op), None, op.files)


def _start_wrapup(op: StartWrapup, context: Context) -> Claim:
    return context.message(op.channel, [], op.result, None, [])


def _ask_owner(op: AskOwner, context: Context) -> Claim:
    about = texts.question_digest(op.question)
    return Claim(kind="question", channel=context.channel(op.channel), about=about)


def _ask_approval(op: AskApproval, context: Context) -> Claim:
    about = texts.call_digest(op.call, op.keeps)
    return Claim(kind="question", channel=context.channel(), about=about)


def _decide(op: Decide, context: Context) -> Stated:
    from relay.protocol.decisions import AwaitDecision

    channel = context.channel(op.channel)
    decision = yield from call(AwaitDecision(channel, op.seq, 0))
    if decision.state != "pending":
        return None
    decision.channel, decision.seq = channel, op.seq
    context.check_shown(decision)
    choice, about = (
        texts.choice(decision.kind, decision.options, op.choice),
        texts.decided(decision),
    )
    if choice is None or not about:
        return None
    claim = Claim(kind="decision", channel=channel, seq=decision.about, to=[decision.sender])
    claim.text, claim.about = text_digest(choice), about
    claim.re = [asked.id] if (asked := claims.read(decision.proof)) else []
    keeps = decision.keeps
    if (consent := decision.consent) and choice in ("once", "thread", "always"):
        if consent.level not in ("read-only", "workspace-write"):
            return None
        raised = op.access and op.access != "read-only"
        claim.value = op.access if op.access and raised else consent.level
        claim.subjects = [one for one in consent.subjects if one.isdigit() or claims.is_own(one)]
    elif decision.kind == "tool" and keeps and choice in ("thread", "always"):
        claim.subjects, claim.value = [claims.kept_subject(keeps)], "kept"
    if claim.value and choice == "always":
        claim.scope = claims.STANDING
    elif claim.value and choice == "thread" and (posted := (yield from _message(channel, op.seq))):
        claim.scope = claims.thread_scope(posted.thread)
    return claim


def _retry(op: Retry, context: Context) -> Stated:
    channel = context.channel(op.channel)
    if not (request := (yield from _message(channel, op.seq))):
        return None
    to = [op.to] if op.to else [one.to for one in request.deliveries if one.state != "replied"]
    about = claims.message_digest(request)
    return Claim(kind="retry", channel=channel, seq=op.seq, to=to, about=about)


def _set_grant(op: SetGrant, context: Context) -> Stated:
    from relay.protocol.proofs import FindMember

    name, org = names.split_address(op.who)
    if op.who.startswith(claims.KEEP):
        subject = claims.kept_subject(op.who.removeprefix(claims.KEEP))
    elif name == "*":
        subject = f"*@{org}"
    else:
        member, me = (yield from call(FindMember(op.who))), context.welcome.me
        # Decided here: a grant to one's own must never be of use to someone who poses.
        if org in ("", context.keys.org) and name == fold(me.name):
            subject = claims.OWN
        elif org in ("", context.keys.org) and name in context.welcome.key_paths:
            subject = f"{claims.OWN}:{member.id}"
        else:
            subject = str(member.id)
    return rule(op.agent, subject, op.level)


def _rename(op: Rename, context: Context) -> Claim | None:
    if context.keys.is_root and not op.agent:
        return None
    old = names.split_address(op.agent or context.welcome.me.name)[0]
    return rule(old, claims.NAME + old, fold(op.name.strip()))


def _set_setting(op: SetSetting, context: Context) -> Claim:
    return rule(op.agent, claims.SETTING + op.setting, op.value)


def rule(agent: str, subject: str, value: str) -> Claim:
    """Of all rules for one subject, the agent's machine keeps the newest that it has seen."""
    return Claim(kind="rule", to=[agent], subjects=[subject], value=value, scope=claims.STANDING)


def _at_once(state: Callable[[Any, Context], Claim | None]) -> Callable[[Any, Context], Stated]:
    @functools.wraps(state)
    def action(op: Any, context: Context) -> Stated:
        yield from ()
        return state(op, context)

    return action


# By name, so that a command imports only the operations that it calls.
STATEMENTS: dict[str, Callable[[Any, Context], Stated]] = {
    "Send": _send,
    "Reply": _reply,
    "Close": _close,
    "Finish": _at_once(_finish),
    "StartWrapup": _at_once(_start_wrapup),
    "AskOwner": _at_once(_ask_owner),
    "AskApproval": _at_once(_ask_approval),
    "Decide": _decide,
    "Retry": _retry,
    "SetGrant": _set_grant,
    "SetSetting": _at_once(_set_setting),
    "Rename": _at_once(_rename),
}
