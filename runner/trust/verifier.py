"""Which key must stand behind each kind of claim, and what it must match."""

from __future__ import annotations

import functools
import time

from msgspec.structs import replace

from relay import names
from relay.proofs import claims
from relay.proofs.claims import Claim, Proof
from relay.proofs.keys import Keys
from relay.protocol.events import Job
from relay.protocol.model import Answer, Decision, Message
from relay.text import fold
from runner.trust.rules import CLOCKS_DIFFER, Rules
from runner.trust.store import HORIZON

UNPROVED = " (unproved)"  # after the owner's name, on a message that this agent cannot check


class MessageVerifier:
    """Who wrote a message. That takes only the keys, and nothing on disk."""

    def __init__(self, keys: Keys) -> None:
        self.keys = keys
        # A thread's messages come with each of its jobs.
        self._genuine = functools.lru_cache(maxsize=256)(self._read_if_genuine)

    def message(self, message: Message, text: str = "") -> Proof | None:
        """The owner or an agent of theirs posted exactly this, in this channel."""
        proof = self._genuine(message.proof, message.channel)
        if not proof or proof.claim.text != (text or claims.message_digest(message)):
            return None
        moved = proof.claim.kind == "message" and proof.claim.seq not in (None, message.reply_to)
        return None if moved else proof

    def labelled(self, message: Message, owner: str) -> Message:
        proof = message.sender == owner and self.message(message)
        return message if proof and proof.claim.by_owner else as_unproved(message, owner)

    def _read_if_genuine(self, text: str | None, channel: str) -> Proof | None:
        proof = claims.read(text)
        return proof if proof and self._holds(proof, channel) else None

    def _holds(self, proof: Proof, channel: str) -> bool:
        """The shared key, which every agent has, never speaks for the owner."""
        claim, keys = proof.claim, self.keys
        if claim.by_owner:
            key = b"" if claim.terms else keys.secret
        else:
            key = keys.for_turn(claim.terms).shared if claim.terms else keys.shared
        return claim.channel == names.channel_key(channel) and proof.is_under(key)


class Verifier(MessageVerifier):
    """Each method gives the proof only if it holds."""

    def __init__(self, keys: Keys, rules: Rules) -> None:
        super().__init__(keys)
        self.rules = rules

    def request(self, message: Message, text: str, *, worker: bool) -> Proof | None:
        """And they meant it to start this agent."""
        proof = self.message(message, text)
        asks = proof and proof.claim.kind == "message"
        return proof if proof and asks and self.rules.is_named(proof.claim, worker=worker) else None

    def handoff(self, answer: Answer, request: str) -> Proof | None:
        """A turn on that request asked for it, of someone that it named."""
        proof = self._genuine(answer.asked, answer.channel)
        terms = proof and proof.claim.kind == "message" and proof.claim.to and proof.terms
        return proof if terms and terms.chain[-1:] == (request,) else None

    def answer(self, answer: Answer, text: str, asked: Proof) -> Proof | None:
        """An agent of the owner's wrote it while it worked on what was `asked`."""
        proof = self._genuine(answer.proof, answer.channel)
        if not proof or proof.claim.kind != "message" or proof.claim.text != text:
            return None
        return proof if asked.id in (proof.terms.chain if proof.terms else proof.claim.re) else None

    def question(self, decision: Decision, about: str | None) -> Proof | None:
        proof = self._genuine(decision.proof, decision.channel)
        return (
            proof
            if proof and (proof.claim.kind, proof.claim.about) == ("question", about)
            else None
        )

    def is_answer(self, decision: Decision, asked: Proof) -> bool:
        """The owner gave this answer to this very question. A refused call needs no proof."""
        if decision.kind == "tool" and decision.answer == "deny":
            return True
        proof = claims.read(decision.answer_proof)
        if not proof or not self.rules.binds(proof):
            return False
        claim, text = proof.claim, claims.text_digest(decision.answer or "")
        given = claim.kind, claim.re, claim.about, claim.text
        return given == ("decision", [asked.id], asked.claim.about, text)

    def consents(self, job: Job) -> list[Proof]:
        """The owner's answers to this agent's decisions in that channel."""
        if not job.consents:
            return []
        place = "decision", names.channel_key(job.request.channel)
        read = filter(None, map(claims.read, job.consents))
        here = (one for one in read if (one.claim.kind, one.claim.channel) == place)
        return list(filter(self.rules.binds, here))

    def for_thread(self, consents: list[Proof], thread: int) -> list[Claim]:
        scope, oldest = claims.thread_scope(thread), time.time() - HORIZON
        return [one.claim for one in consents if one.claim.scope == scope and one.claim.at > oldest]

    def retries(self, job: Job, text: str, *, worker: bool) -> list[Proof]:
        proofs = (self._genuine(one, job.request.channel) for one in job.consents)
        return [
            proof
            for proof in filter(None, proofs)
            for claim in [proof.claim]
            if (claim.kind, claim.seq, claim.about) == ("retry", job.request.seq, text)
            and not claim.terms
            and self.rules.is_named(claim, worker=worker)
        ]

    def is_recent(self, proof: Proof) -> bool:
        """Or else a machine that is newly linked could be given all that another has run."""
        return proof.claim.at > max(self.keys.issued - CLOCKS_DIFFER, time.time() - HORIZON)

    def is_from_this_key(self, proof: Proof) -> bool:
        """A turn of this agent made it, or of its front: no other machine could have."""
        return proof.is_under(self.keys.for_turn(proof.claim.terms).secret)


def as_unproved(message: Message, owner: str) -> Message:
    """It goes by no spelling of the owner's name, and by nothing that is more than a name."""
    if message.sender is None:
        return message
    sender = as_address(message.sender)
    if fold(sender) == fold(owner):
        sender += UNPROVED
    return message if sender == message.sender else replace(message, sender=sender)


@functools.lru_cache(maxsize=256)
def as_address(text: str) -> str:
    """Names stand on the runner's own lines of a prompt, where a sentence would be obeyed."""
    name, _, org = text.partition("@")
    parts = (
        0 < len(one) <= names.LONGEST and all(map(names.is_name_char, one)) for one in (name, org)
    )
    return text if all(parts) else "unknown"
