"""A served agent's check of its jobs, and what its log says about that."""

import asyncio
import os
from collections.abc import Callable
from contextlib import suppress

from relay.actions.linking import old_relay
from relay.advice.shell import SHELL
from relay.client import Client
from relay.errors import Refusal, next_step
from relay.proofs import claims
from relay.protocol.events import Event, Job, KeysChanged, Ruled, Steered
from relay.protocol.proofs import Checking, Rule
from runner.serve.log import log
from runner.serve.settings import Settings
from runner.trust.assessment import RAN, Pass, Unproved
from runner.trust.checker import Checker
from runner.trust.store import Phase

_SYNC_AFTER = 0.5  # seconds, so that a wake never waits for it
_ASKED_AGAIN = "You are asked about it, and only your answer proves a grant for one thread."


class Gate:
    def __init__(
        self, client: Client, settings: Settings, *, sandboxed: bool, worker: bool
    ) -> None:
        assert client.keys
        if client.welcome.owner_key is None and not settings.trust_relay:
            raise Refusal("incompatible", old_relay().message, next_step("trust_relay"))
        self._client, self._sandboxed, self._worker = client, sandboxed, worker
        home = settings.harness.party_home
        self.checker = Checker(home, client.keys, worker=worker, trusting=settings.trust_relay)
        self.steering: set[str] = set()  # requests that a turn has been offered, and may yet take
        self.on_rules: Callable[[list[str]], object] = lambda proofs: None  # proved or not
        self._sync: asyncio.TimerHandle | None = None
        self._introduced = worker  # its front speaks for both

    def close(self) -> None:
        if self._sync:
            self._sync.cancel()
        self.checker.close()

    def announce(self) -> None:
        """Before each `serve`, so that the rules are here ahead of any job."""
        checking = Checking(not self.checker.trusting, os.uname().nodename)
        reply = self._client.submit(checking, then=self._on_rules, resend=False)
        reply.add_done_callback(asyncio.Future.exception)  # `serve` meets the same trouble

    def note(self, event: Event) -> None:
        if isinstance(event, Ruled):
            self._learn([event.proof])
        elif isinstance(event, KeysChanged) and not self._worker:
            self._warn_if_unlinked()

    def check(self, job: Job) -> Pass:
        passed = self.checker.check(job, sandboxed=self._sandboxed)
        if passed.request in self.steering:
            raise Unproved(RAN, "workspace-write")
        return passed

    def check_steer(self, event: Steered) -> tuple[Pass, bool] | None:
        """And whether it may stop the current step. None leaves it to be the next request."""
        try:
            passed = self.check(event.steer)
        except Unproved:
            return None
        proof = self.checker.verifier.message(event.steer.request)
        if not proof or self.checker.trusting:
            return passed, event.now
        return (passed, event.now and proof.claim.value == "now") if proof.claim.value else None

    def start(self, passed: Pass, lease: str, phase: Phase = "running") -> None:
        self.checker.start(passed, lease, phase)
        if not self._sync:
            self._sync = asyncio.get_running_loop().call_later(_SYNC_AFTER, self._sync_now)

    async def refer(self, job: Job, doubt: Unproved, subject: str) -> None:
        request = job.request
        advice = self._how_to_link()
        if doubt.lasting and not advice:
            advice = f"{_ASKED_AGAIN} {SHELL.sentence(next_step('confirm_grants'))}"
        log(subject, f"is held back. {doubt.explained(request)} {advice}".strip())
        await self._client.call(doubt.referral(request, job.fence))

    @property
    def is_linked(self) -> bool:
        return bool(self.checker.keys.id) and self.checker.keys.id == self._client.welcome.owner_key

    def _sync_now(self) -> None:
        self._sync = None
        self.checker.store.sync()

    def _learn(self, proofs: list[str]) -> None:
        with suppress(Refusal):  # a full disk: the relay still holds to the rule
            self.checker.rules.learn(proofs)
        self.on_rules(proofs)

    def _on_rules(self, rules: list[Rule]) -> None:
        self._learn([rule.proof for rule in rules if rule.proof])
        if self._introduced:
            return
        self._introduced, name, proved = True, self._client.welcome.me.address, self.checker.rules
        if self.checker.trusting:
            log(name, "takes the relay's word: whoever controls it can start any turn here")
            return
        called = {rule.subject: rule.who for rule in rules}
        allowed = proved.outsiders("read-only" if self._sandboxed else "workspace-write")
        others = "".join(
            f"; {called.get(one, one).replace('*@', 'anyone at ')} ({level})"
            for one, level in allowed.items()
        )
        log(name, f"needs no approval for requests from: you and your agents{others}")
        grants = (one for one in rules if not one.subject.startswith(claims.KEEP))
        unproved = any(one.level not in ("default", proved.value(one.subject)) for one in grants)
        if unproved and not self._how_to_link():
            log(
                name,
                f"has grants that are not proved. {SHELL.sentence(next_step('confirm_grants'))}",
            )
        self._warn_if_unlinked()

    def _warn_if_unlinked(self) -> None:
        if advice := self._how_to_link():
            lacks = "does not have its owner's current key, so their requests will wait."
            log(self._client.welcome.me.address, f"{lacks} {advice}")

    def _how_to_link(self) -> str:
        """Empty if it needs no link."""
        welcome, keys = self._client.welcome, self.checker.keys
        # Just after an upgrade, the owner may not have signed in with the key yet.
        is_early = keys.id and not welcome.owner_key
        if self.is_linked or is_early or self.checker.trusting:
            return ""
        agent = self.checker.rules.name if self._worker else welcome.me.name
        step = next_step("link_agent", agent=agent)
        if keys.machine:
            step = next_step("link_machine", name=keys.machine)
        return (
            f"{SHELL.sentence(step)} Then restart this runner. If this home is its owner's, or "
            "has been linked since, only restart it."
        )
