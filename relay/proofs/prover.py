"""The one place where calls are proved. Both clients pass every call through it."""

from __future__ import annotations

import os
import time
from collections import defaultdict
from typing import Any

from relay.actions import Action
from relay.errors import Refusal, next_step
from relay.proofs import claims, naming
from relay.proofs.claims import Claim
from relay.proofs.keys import Keys
from relay.proofs.statements import STATEMENTS, Context
from relay.protocol.frames import Op
from relay.protocol.model import Decision, Message, Page
from relay.protocol.session import Welcome
from relay.text import fold

# The owner tags a message for each of their agents, so that any of them knows it when it comes
# up in a thread. With more keys than this, only for those that it names.
_TAGS_FOR_ALL = 16
_AUTHORS_KEPT = 20_000  # for each channel
_DECISIONS_KEPT = 2000
_UPLOADS_KEPT = 1000


class Shown:
    """The decisions that the user was shown, so that the relay cannot swap one afterwards."""

    def __init__(self) -> None:
        self._marks: dict[str, str] = {}

    def marks(self) -> dict[str, str]:
        return self._marks

    def keep(self, marks: dict[str, str]) -> None:
        self._marks = marks

    def note(self, decisions: list[Decision], *, anew: bool = False) -> None:
        """Only a list that the user asked for `anew` takes the place of what was shown first."""
        before, seen = self.marks(), _marks(decisions)
        if (now := before | seen if anew else before | seen | before) != before:
            self.keep(dict([*now.items()][-_DECISIONS_KEPT:]))

    def has(self, decision: Decision) -> bool:
        return _marks([decision]).keys() <= self.marks().keys()

    def check(self, decision: Decision) -> None:
        for place, mark in _marks([decision]).items():
            if self.marks().get(place, mark) != mark:
                raise Refusal(
                    "tampered",
                    f"Decision {decision.seq} is no longer the one that you were shown, so it was "
                    "not answered.",
                    next_step("list_decisions"),
                )


def _marks(decisions: list[Decision]) -> dict[str, str]:
    return {
        f"{fold(one.channel)}/{one.seq}": claims.digest(
            one.sender, one.kind, one.question, one.options, one.call, one.consent, one.proof
        )
        for one in decisions
    }


class Prover:
    def __init__(self, keys: Keys) -> None:
        self.keys = keys
        self.shown = Shown()
        self._authors: dict[str, dict[int, str | None]] = defaultdict(dict)  # by channel and seq
        self._files: dict[str, str] = {}

    def covers(self, op: Op[Any]) -> bool:
        return type(op).__name__ in STATEMENTS

    def prove(self, op: Op[Any], welcome: Welcome, terms: str = "") -> Action[str | None]:
        """None where there is nothing to prove, or the relay will refuse the call anyway.

        A runner gives the `terms` of the turn that it speaks for, and without them proves nothing.
        """
        if hasattr(op, "fence") and not terms:
            return None
        keys = self.keys.for_turn(terms) if terms else self.keys
        context = Context(keys, welcome, self._authors, self._files, self.shown.check)
        try:
            claim = yield from STATEMENTS[type(op).__name__](op, context)
        except Refusal as refusal:
            if refusal.is_temporary or refusal.code in ("tampered", "closed", "not_signed_in"):
                raise
            return None
        if not claim:
            return None
        claim.nonce, claim.at = os.urandom(12).hex(), round(time.time(), 3)
        claim.by_owner, claim.agent, claim.terms = keys.is_root, keys.member, keys.terms
        return claims.write(claim, _tagging(keys, claim, welcome))

    def note_reply(self, op: Op[Any], reply: object) -> None:
        """Of a call that the user made, unlike a look-up of `prove`'s."""
        match type(op).__name__, reply:
            case "Upload", _:
                from relay.transport.transfer import mark_of

                self._files[op.id] = mark_of(op.file)  # type: ignore[attr-defined]
                if len(self._files) > _UPLOADS_KEPT:  # a runner uploads a change with each turn
                    del self._files[next(iter(self._files))]
            case "ListDecisions", list(decisions):
                # On its own machine, an agent's identity can approve a request.
                mine = (one for one in decisions if one.yours or (self.keys.agent and one.consent))
                self.shown.note(list(mine), anew=True)
            case "Observe", _:
                for decision in reply.decisions:  # type: ignore[attr-defined]
                    self.note_decision(decision)
            case _, Page(messages=messages):
                for message in messages:
                    self.note_message(message)

    def note_message(self, message: Message) -> None:
        if self.keys.is_root:
            authors = self._authors[fold(message.channel)]
            if len(authors) > _AUTHORS_KEPT:
                authors.clear()
            authors.setdefault(message.seq, Context.agent_behind(message))

    def note_decision(self, decision: Decision) -> None:
        if self.keys.is_root and decision.yours and decision.state == "pending":
            self.shown.note([decision])


def _tagging(keys: Keys, claim: Claim, welcome: Welcome) -> list[bytes]:
    if not keys.is_root:
        # Its own key tells its worker, and its own machine, that no other agent made this.
        return [keys.shared, keys.secret]
    by_name = welcome.key_paths
    if claim.text and len(by_name) <= _TAGS_FOR_ALL:
        paths = {path for paths in by_name.values() for path in paths}
        if len(paths) <= _TAGS_FOR_ALL:
            return list(map(keys.secret_at, paths))
    named = (name for name in by_name if naming.includes(claim.to, name, keys.org))
    paths = {path for name in named for path in by_name[name]} if claim.to else set()
    return list(map(keys.secret_at, paths))
