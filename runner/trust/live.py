"""The check in front of a live session. An agent's client outside a job passes all through it."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from relay import limits, names
from relay.errors import Refusal, next_step
from relay.proofs import claims, texts
from relay.proofs.keys import Keys
from relay.protocol.chat import History
from relay.protocol.events import Job
from relay.protocol.frames import Op
from relay.protocol.mailbox import Inbox, Wakeup
from relay.protocol.model import OPEN_STATES, Decision, Message, Page
from relay.protocol.proofs import Evidence, GetEvidence
from relay.protocol.session import Welcome
from runner.trust.assessment import Unproved, is_outsider
from runner.trust.checker import Checker
from runner.trust.rules import rank
from runner.trust.verifier import MessageVerifier

WITHHELD = "(The text is left out: this machine cannot prove that your owner allows its author.)"
_ENDINGS = {
    "closed": "is closed: everyone is ready. The work is over.",
    "void": "is void: new work came, or someone cancelled it.",
    "expired": "has expired, and is not done: someone never said ready.",
}


class Guard:
    """`call` reaches the relay unchecked."""

    def __init__(
        self, home: Path, keys: Keys, welcome: Welcome, call: Callable[[Op[Any]], Any]
    ) -> None:
        self._home = home
        self._verifier = MessageVerifier(keys)
        self._call = call
        self._me = welcome.me.address
        self._owner = names.owner_of(welcome.me.account)
        self._woken: Message | None = None

    @cached_property
    def checker(self) -> Checker:
        """Reading the log needs none, and so works where the home cannot be written."""
        return Checker(self._home, self._verifier.keys)

    def close(self) -> None:
        if "checker" in vars(self):
            self.checker.close()

    def wakeup(self, wakeup: Wakeup, key: str) -> Wakeup | None:
        """None if it was a request that now waits for the owner."""
        if not (message := wakeup.message):
            return wakeup
        if wakeup.kind != "request":
            message = self._news(wakeup.kind, message)
        else:
            try:
                self._take(message, key)
            except Unproved as doubt:
                self._refer(message, doubt)
                return None
        self._woken = self._labelled(message)
        return replace(wakeup, message=self._woken)

    def read(self, message: Message) -> Message:
        woken, self._woken = self._woken, None
        if woken and (woken.channel, woken.seq) == (message.channel, message.seq):
            # A wake-up is read again for where it stands. Its words are those that were checked.
            now = replace(woken, deliveries=message.deliveries, contract=message.contract)
            return message if message.redacted else now
        mine = (one for one in message.deliveries if one.to == self._me and one.wakes)
        if any(one.state in OPEN_STATES for one in mine):
            try:
                self._take(message, "")
            except Unproved as doubt:
                # The relay keeps a request that a runner has in hand, and then this only looks.
                if self._refer(message, doubt):
                    raise Refusal(
                        "forbidden",
                        f"Request {message.seq} waits for your owner, so leave it. {doubt.why}",
                    ) from None
        return self._labelled(message)

    def page(self, page: Page) -> Page:
        return replace(page, messages=list(map(self._labelled, page.messages)))

    def decision(self, decision: Decision, asked: str | None) -> Decision:
        """`asked` is the question, if this client put it."""
        if decision.answer is None or decision.sender != self._me:
            return decision
        about = texts.question_digest(decision.question if asked is None else asked)
        proof = self.checker.verifier.question(decision, about)
        if proof and self.checker.verifier.is_answer(decision, proof):
            return decision
        raise Refusal(
            "tampered",
            f"Decision {decision.seq} has an answer that this machine cannot prove to be your "
            "owner's, so it is not shown.",
            next_step("doctor"),
        )

    def ended(self, channel: str, seq: int) -> None:
        with suppress(Refusal):  # the relay has the answer
            self.checker.store.set_phase(_lease(channel, seq), "ended")

    def _take(self, request: Message, holder: str) -> None:
        evidence = self._evidence(request)
        job = Job(
            delivery=0,
            fence=0,
            agent=self._me,
            owner=self._owner,
            request=request,
            level=evidence.level,
            own=False,
            origin=evidence.origin,
            consents=evidence.consents,
        )
        passed = self.checker.check(job, sandboxed=False, holder=holder)
        if holder or passed.tickets or not passed.repeated:
            lease = _lease(request.channel, request.seq)
            self.checker.start(passed, lease, "held" if holder else "idle", holder)

    def _refer(self, request: Message, doubt: Unproved) -> bool:
        with suppress(Refusal):
            self._call(doubt.referral(request))
            return True
        return False

    def _news(self, kind: str, message: Message) -> Message:
        """It is woken with text that its owner allows, or with what came of what it asked."""
        if kind == "wrapup" and not message.sender:
            return replace(message, subject=None, body=self._how_it_ended(message), attachments=[])
        posted = replace(message, subject=None) if kind == "wrapup" else message
        if proof := self._verifier.message(posted):
            # Bound to its first place, so that an old "yes" cannot answer a new question.
            place = claims.digest(proof.id, message.channel, message.seq)
            store = self.checker.store
            if store.spend(f"{proof.id}+news"):
                store.spend(place)
            if store.is_spent(place):
                return message
        elif kind in ("answer", "failure") and self._has_asked(message):
            return message
        elif message.sender and kind != "decided":
            origin = self._evidence(message).origin
            contributors = [one.subjects for one in origin if one.address == message.sender]
            levels = (self.checker.rules.level(one) for one in contributors if is_outsider(one))
            if any(rank(level) >= rank("workspace-write") for level in levels):
                return message
        return replace(message, subject=None, body=WITHHELD, attachments=[])

    def _how_it_ended(self, notice: Message) -> str:
        """Nobody proves the relay's notice, so only its facts are passed on, in words of ours."""
        from relay.protocol.wrapup import WrapupStatus

        latest = self._call(WrapupStatus(notice.channel))
        if latest and latest.seq == notice.reply_to and latest.state in _ENDINGS:
            ending = f"Wrap-up {latest.version} {_ENDINGS[latest.state]}"
            inbox = self._call(Inbox(notice.channel, limits.LISTED))
            owed = ", ".join(str(one.seq) for one in inbox if one.owed)
            return f"{ending} You still owe an answer to {owed}." if owed else ending
        return "An earlier wrap-up has ended, and another has begun since."

    def _has_asked(self, result: Message) -> bool:
        """Whether this agent wrote in that thread, asking something of someone."""
        page = self._call(History(result.channel, before=result.seq, thread=result.seq, limit=200))
        proofs = (self._verifier.message(one) for one in page.messages)
        return any(
            one and one.claim.to and one.is_under(self.checker.keys.secret) for one in proofs
        )

    def _evidence(self, message: Message) -> Evidence:
        evidence: Evidence = self._call(GetEvidence(message.channel, message.seq))
        self.checker.rules.learn(evidence.rules)
        return evidence

    def _labelled(self, message: Message) -> Message:
        return self._verifier.labelled(message, self._owner)


def _lease(channel: str, seq: int) -> str:
    return f"{channel}/{seq}"
