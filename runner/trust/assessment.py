"""Whether a job may start or go on, and at which level. The relay's word only lowers it.

Each start is paid for with a **ticket**: the id of a proof that has not been used yet. That is the
request's own, an approval's or a retry's, or for a resumed turn a result that it waited for.
Everyone whose words it would act on is a **contributor**, and it gets the lowest of their levels.
"""

from __future__ import annotations

import os
import re
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from relay import limits, names
from relay.errors import next_step
from relay.proofs import claims, naming, texts
from relay.proofs.claims import OWN, Proof, Subjects, Terms
from relay.protocol.events import Job
from relay.protocol.model import OPEN_STATES, Answer, Decision, Message
from relay.protocol.proofs import Refer
from relay.text import one_line
from relay.wording import moment
from runner.trust.rules import highest, lowest, rank
from runner.trust.store import Run, Store
from runner.trust.verifier import Verifier, as_address, as_unproved

RAN = "It has run there already, and nothing proves that it is to run again."
_TOO_OLD = "It is older than its machine's link, so it may have run on another."
_BEFORE_KEYS = "The request is dated before that machine had a key. Its owner can allow it once."
_UNPROVED_ORIGIN = (
    "Work that led to it could not be proved, so it counts as from someone unknown. "
    "Approving that work does not cover what it hands on."
)
_TOO_OFTEN = "It has been resumed more often than hand-offs may be."
# Each round may end twice: once given up as stalled, and then with its answer.
_MOST_ROUNDS = 2 * limits.HANDOFF_ROUNDS
_UNKNOWN = "?"  # opens the subject of words that could be anyone's
_WRITING = "workspace-write"
_STATES = {*OPEN_STATES, "replied", "acknowledged", "failed", "cancelled"}


class Unproved(Exception):
    """It must wait for the owner. An approval can be `lasting` only if a grant is all it lacks.

    `keyless`: it is said to be from the owner's side, and came with no proof at all.
    """

    def __init__(
        self, why: str, level: str, *, lasting: bool = False, keyless: bool = False
    ) -> None:
        self.why, self.level, self.lasting, self.keyless = why, level, lasting, keyless

    def referral(self, request: Message, fence: int | None = None) -> Refer:
        level: Any = self.level
        why = one_line(self.explained(request), 400)
        return Refer(request.channel, request.seq, why, level, self.lasting, fence)

    def explained(self, request: Message) -> str:
        """With the step that spares the sender's next request, if it may lack its key."""
        if not self.keyless:
            return self.why
        from relay.advice.shell import SHELL

        name = names.split_address(as_address(request.sender or ""))[0]
        step = next_step("new_token", agent=name) if request.from_agent else next_step("list_keys")
        return f"{self.why} {SHELL.sentence(step)}"


class Pass(NamedTuple):
    """`job` holds only what was proved. Nothing may start until its `tickets` are spent."""

    job: Job
    request: str
    repeated: Run | None  # the record that lets it run again with no new ticket
    run: Run
    tickets: dict[str, float]


class Assessment:
    """Of one job. It writes nothing."""

    def __init__(self, job: Job, verifier: Verifier, store: Store, *, worker: bool) -> None:
        self._job, self._verifier, self._store, self._worker = job, verifier, store, worker
        request = job.request
        self._text = claims.message_digest(request)
        self._proof = verifier.request(request, self._text, worker=worker)
        unproved = (request.channel, request.seq, self._text)
        self._id = self._proof.id if self._proof else claims.digest(*unproved)
        self._before = store.run(self._mine(self._id))
        self._run = Run(os.urandom(8).hex(), request.seq, job.turn, job.continued, job.level)
        self._consents = verifier.consents(job)
        self._repeats = False
        self._tickets: dict[str, float] = {}
        self._claimed: set[str] = set()
        self._doubts: list[str] = []

    def passed(self, *, sandboxed: bool, holder: str | None = None) -> Pass:
        """Raises `Unproved`. A live session is a `holder`: its wait's key, or "" to read."""
        job, run = self._job, self._run
        approvals = self._approvals()
        expected = self._go_on(holder) or self._start()
        askers = self._hear(self._proof, [job.request.sender], self._text, "it")
        answers = [self._answer(one, sandboxed) for one in job.answers]
        decisions = list(filter(None, map(self._decision, job.decisions)))
        # Anyone with a standing grant can be posed as, so a ticket would add nothing there.
        if (self._proof or run.allowed) and not (self._tickets or self._repeats):
            self._doubts.append(RAN)
        needed = "read-only" if sandboxed else _WRITING
        if not approvals:
            needed = highest(needed, lowest(expected, _WRITING))
            if self._doubts:
                keyless = not (job.request.proof or any(map(is_outsider, askers)))
                if keyless and moment(job.request.ts) < self._verifier.keys.issued:
                    raise Unproved(f"{self._doubts[0]} {_BEFORE_KEYS}", needed)
                raise Unproved(self._doubts[0], needed, keyless=keyless)
        for approval in approvals:
            for one in run.contributors:
                run.allowed[one[0]] = highest(approval.claim.value, run.allowed.get(one[0], ""))
        run.level = lowest(job.level, self._level(needed))
        own = (
            job.own
            and all(OWN in one for one in run.contributors)
            and rank(run.level) >= rank(_WRITING)
        )
        proved = replace(job, level=run.level, own=own, answers=answers, decisions=decisions)
        # Its change is then posted in the clear.
        proved.for_another = job.for_another and self._is_for_another(askers)
        return self._pass(self._labelled(proved), self._id, run.contributors, proved.for_another)

    def waived(self) -> Pass:
        """The job as the relay gave it. What it hands on is proved to be from someone unknown."""
        self._repeats, self._tickets, id = False, {}, os.urandom(20).hex()
        return self._pass(self._job, id, [(_UNKNOWN + id,)], False)

    def _is_for_another(self, askers: list[Subjects]) -> bool:
        """An outsider who only answered along the way did not begin the chain."""
        if not self._proof:
            return any(map(is_outsider, askers))
        return bool((terms := self._proof.terms) and terms.for_another)

    def _pass(self, job: Job, id: str, contributors: list[Subjects], for_another: bool) -> Pass:
        run, theirs = self._run, self._proof and self._proof.terms
        chain = (*(theirs.chain if theirs else ()), self._id)
        everyone = dict.fromkeys([*contributors, claims.own_agent(self._verifier.keys.member)])
        behind = tuple(contributor for contributor in everyone if contributor != (OWN,))
        channel = names.channel_key(job.request.channel)
        terms = Terms(channel, chain, run.id, run.level, behind, for_another)
        run.terms = msgspec.json.encode(terms).decode()
        run.tickets += self._tickets
        return Pass(
            job, self._mine(id), self._before if self._repeats else None, run, self._tickets
        )

    def _approvals(self) -> list[Proof]:
        """The owner's consents to exactly what this turn would act on."""
        job = self._job
        given = [one for one in self._consents if one.claim.value and self._is_unused(one, one.id)]
        about = given and texts.quote(job.request, job.answers, job.decisions).digest
        found = [one for one in given if (one.claim.about, one.claim.seq) == (about, self._run.seq)]
        self._tickets |= {one.id: one.claim.at for one in found}
        return found

    def _retries(self) -> list[Proof]:
        if not self._job.consents or (self._before and self._before.seq != self._run.seq):
            return []
        proved = self._verifier.retries(self._job, self._text, worker=self._worker)
        return [one for one in proved if self._is_unused(one, self._mine(one.id))]

    def _go_on(self, holder: str | None) -> str | None:
        """The level to expect, if by this machine's own record it repeats or resumes a turn."""
        job, before, run = self._job, self._before, self._run
        if not before or before.seq != run.seq or self._retries():
            return None
        may_repeat = {
            "idle": True,
            "running": job.continued,
            "cut": job.continued,
            "held": holder in ("", before.holder),
        }
        self._repeats = before.turn == job.turn and may_repeat.get(before.phase, False)
        if not self._repeats and not (before.phase == "done" and job.turn > 1):
            return None
        run.id, run.contributors, run.allowed = (
            before.id,
            [*before.contributors],
            {**before.allowed},
        )
        run.tickets = [*before.tickets] if self._repeats else []
        run.rounds = before.rounds + bool(job.answers and not self._repeats)
        if run.rounds > _MOST_ROUNDS:
            self._doubts.append(_TOO_OFTEN)
        return lowest(before.level, job.level) if self._repeats else before.level

    def _start(self) -> str:
        before, proof, retries = self._before, self._proof, self._retries()
        self._tickets |= {self._mine(one.id): one.claim.at for one in retries}
        if proof and not before and self._verifier.is_recent(proof):
            self._tickets[self._mine(self._id)] = proof.claim.at
        if proof and not self._tickets:
            self._doubts.append(RAN if before else _TOO_OLD)
        if before and before.allowed and any(one.claim.by_owner for one in retries):
            self._run.allowed = {**before.allowed}
            return lowest(before.level, self._job.level)
        return self._job.level

    def _hear(
        self, proof: Proof | None, authors: list[str | None], text: str, what: str
    ) -> list[Subjects]:
        """Add whoever stands behind a request or an answer."""
        run, contributors = self._run, list[Subjects]()
        claimed = [
            contributor.subjects
            for contributor in self._job.origin
            if contributor.address in authors
        ]
        if proof:
            contributors = [claims.own_agent(proof.claim.agent) if proof.claim.agent else (OWN,)]
            if terms := proof.terms:
                contributors += terms.behind
                if self._worker and self._verifier.is_from_this_key(proof):
                    run.allowed |= {contributor[0]: terms.level for contributor in terms.behind}
        elif not (contributors := [one for one in claimed if is_outsider(one)]):
            contributors = [(_UNKNOWN + text,)]
            if _UNKNOWN + text not in run.allowed:
                doubt = f"Its machine cannot prove that {what} is from {authors[0]}."
                self._doubts.insert(0, doubt)
        run.contributors = list(dict.fromkeys([*run.contributors, *contributors]))
        return contributors

    def _answer(self, answer: Answer, sandboxed: bool) -> Answer:
        if asked := self._verifier.handoff(answer, self._id):
            name, org = names.split_address(answer.to)
            named = (one for one in asked.claim.to if naming.includes([one], name, org))
            # One for each name that it asked, and a second for a child that is given up as held.
            result = asked.id, next(named, asked.claim.to[0]), answer.state in OPEN_STATES
            self._claim(claims.digest(*result), asked)
        else:
            self._doubts.append(
                "Its machine cannot prove that it asked for what it is resumed with."
            )
        if answer.answer is not None:
            marks = list(map(claims.file_mark, answer.attachments))
            text = claims.text_digest(answer.answer, None, marks)
            proof = asked and self._verifier.answer(answer, text, asked)
            self._hear(proof, [answer.to, answer.author], text, "the answer")
        # The rest is the relay's word, and a command may take its input for a script.
        detail = answer.detail
        if (
            detail
            and not sandboxed
            and not (asked and self._verifier.answer(answer, claims.text_digest(detail), asked))
        ):
            detail = _plain(detail, " .,:/")
        return replace(
            answer,
            to=_plain(answer.to),
            state=answer.state if answer.state in _STATES else "failed",
            reason=answer.reason and _plain(answer.reason),
            detail=detail,
        )

    def _decision(self, decision: Decision) -> Decision | None:
        if decision.kind not in ("question", "tool"):
            return None
        asked = self._verifier.question(decision, texts.decided(decision))
        terms = asked and asked.terms
        if not (asked and terms and terms.chain[-1:] == (self._id,)):
            self._doubts.append(f"Its machine cannot prove that it asked decision {decision.seq}.")
        elif decision.answer is not None and not self._verifier.is_answer(decision, asked):
            self._doubts.append(f"Its machine cannot prove your answer to decision {decision.seq}.")
        elif self._claim(asked.id, asked) and terms.run == self._run.id:
            return decision
        # Approving the request says nothing of a call, which is asked anew.
        return replace(decision, answer=None) if decision.kind == "tool" else decision

    def _claim(self, ticket: str, asked: Proof) -> bool:
        """Take a result's ticket, unless this job or an earlier turn has used it."""
        if ticket in self._claimed:
            return False
        self._claimed.add(ticket)
        if not self._store.is_spent(ticket):
            self._tickets[ticket] = asked.claim.at
        return ticket in self._tickets or ticket in self._run.tickets

    def _level(self, needed: str) -> str:
        levels = {
            contributor: self._level_of(contributor) for contributor in self._run.contributors
        }
        if not (short := [one for one, level in levels.items() if rank(level) < rank(needed)]):
            return lowest(*levels.values())
        raise Unproved(self._why_short(short), needed, lasting=all(map(is_outsider, short)))

    def _why_short(self, short: list[Subjects]) -> str:
        """No grant can cover words that could be anyone's, so those are not said to lack one."""
        members = [one for one in short if not one[0].startswith(_UNKNOWN)]
        known = {contributor.subjects[:1]: contributor.address for contributor in self._job.origin}
        who = ", ".join(dict.fromkeys(known.get(one[:1], "someone unknown") for one in members[:3]))
        reasons = [f"Its machine has no proof that you let {who} ask."] if members else []
        if len(members) < len(short):
            reasons.append(_UNPROVED_ORIGIN)
        return " ".join(reasons)

    def _level_of(self, contributor: Subjects) -> str:
        """An approval raises a level, but never lifts a block."""
        if (standing := self._verifier.rules.level(contributor)) == "blocked":
            return standing
        for_thread = self._verifier.for_thread(self._consents, self._job.request.thread)
        approved = (
            claim.value
            for claim in for_thread
            if contributor[0] in claim.subjects
            and claim.at > self._verifier.rules.last_set(contributor[0])
        )
        return highest(standing, self._run.allowed.get(contributor[0], ""), *approved)

    def _labelled(self, job: Job) -> Job:
        """Only what the owner proved may go by the owner's name."""
        job.agent, job.owner = as_address(job.agent), as_address(job.owner)
        job.callers = list(map(as_address, job.callers))
        job.worker = job.worker and as_address(job.worker)
        if not (self._proof and self._proof.claim.by_owner and job.request.sender == job.owner):
            job.request = as_unproved(job.request, job.owner)
        job.thread, job.recent, job.mail = (
            [self._verifier.labelled(message, job.owner) for message in messages]
            for messages in (job.thread, job.recent, job.mail)
        )
        return job

    def _is_unused(self, proof: Proof, ticket: str) -> bool:
        return self._verifier.is_recent(proof) and not self._store.is_spent(ticket)

    def _mine(self, id: str) -> str:
        """One message may name both a front and its worker, which share a store."""
        return f"{id}+worker" if self._worker else id


def is_outsider(contributor: Subjects) -> bool:
    """Only such a contributor may be taken on the relay's word."""
    return bool(contributor) and all(one.isdigit() or one.startswith("*@") for one in contributor)


def _plain(text: str, also: str = "") -> str:
    """With nothing in it that a shell would act on."""
    return re.sub(rf"[^\w@{also}\x80-\U0010ffff-]", " " if also else "_", text)
