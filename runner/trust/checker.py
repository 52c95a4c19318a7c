"""One agent's check of all that the relay tells it."""

from __future__ import annotations

from pathlib import Path

from msgspec.structs import replace

from relay.proofs import claims
from relay.proofs.keys import Keys
from relay.protocol.events import Job
from relay.protocol.model import Decision
from relay.protocol.serving import Finish
from runner.trust.assessment import RAN, Assessment, Pass, Unproved
from runner.trust.rules import Rules, lowest
from runner.trust.store import Phase, Store
from runner.trust.verifier import Verifier

_PHASES: dict[str, Phase] = {
    "done": "done",
    "unstarted": "idle",
    "nothing": "idle",
    "held": "idle",
    "interrupted": "cut",
}


class Checker:
    """With `trusting` it refuses nothing, and still proves only what it could check."""

    def __init__(
        self, home: Path, keys: Keys, *, worker: bool = False, trusting: bool = False
    ) -> None:
        self.keys = keys
        self.trusting = trusting
        self.store = Store(home, keys)
        self.rules = Rules(keys, self.store)
        self.verifier = Verifier(keys, self.rules)
        self._worker = worker

    def close(self) -> None:
        self.store.close()

    def check(self, job: Job, *, sandboxed: bool, holder: str | None = None) -> Pass:
        """Raises `Unproved`."""
        if job.consents:
            self.rules.learn(job.consents)
        assessment = Assessment(job, self.verifier, self.store, worker=self._worker)
        try:
            passed = assessment.passed(sandboxed=sandboxed, holder=holder)
        except Unproved:
            if not self.trusting:
                raise
            return assessment.waived()
        if self.trusting:
            return passed._replace(job=job)
        passed.job.kept = job.kept and self._kept(job, job.kept)
        return passed

    def start(self, passed: Pass, lease: str, phase: Phase = "running", holder: str = "") -> None:
        """Spend its tickets. Raises `Unproved` if another turn has got there first.

        `lease` names the turn for `note_outcome`. A runner's must not be the relay's to choose.
        """
        run = replace(passed.run, phase=phase, holder=holder)
        started = self.store.start(passed.request, passed.repeated, run, lease, passed.tickets)
        if not (started or self.trusting):
            raise Unproved(RAN, lowest(run.level, "workspace-write"))

    def note_outcome(self, lease: str, finish: Finish) -> str:
        """What may follow a turn is decided by this record, and never by the relay.

        Returns the turn's terms, or nothing if it never started.
        """
        phase = "cut" if finish.acted else _PHASES.get(finish.outcome, "ended")
        run = self.store.set_phase(lease, phase)
        return run.terms if run else ""

    def is_answered(self, terms: str, about: str, decision: Decision) -> bool:
        """Whether the owner gave this answer to what the running turn asked. True only once."""
        if self.trusting:
            return True
        asked = self.verifier.question(decision, about)
        if not asked or asked.claim.terms != terms:
            return False
        return self.verifier.is_answer(decision, asked) and self.store.spend(asked.id)

    def _kept(self, job: Job, approvals: list[str]) -> list[str]:
        """Those of the relay's kept approvals that the owner has proved."""
        for_thread = self.verifier.for_thread(self.verifier.consents(job), job.request.thread)
        proved = {
            subject
            for claim in for_thread
            for subject in claim.subjects
            if claim.at > self.rules.last_ruled(subject)  # or it has been ended since
        }
        subjects = ((one, claims.kept_subject(one)) for one in approvals)
        return [rule for rule, one in subjects if one in proved or self.rules.value(one)]
