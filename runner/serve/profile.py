"""What a served agent runs with: its owner's proved settings, and what its presence says."""

import asyncio

from msgspec.structs import replace

from relay.client import Client
from relay.proofs import claims
from relay.protocol.machines import DEFAULT, Describe, Setting
from relay.text import encodable, one_line
from runner import whereabouts
from runner.harness.base import Turn
from runner.harness.registry import HarnessSpec
from runner.serve.gate import Gate
from runner.serve.log import log
from runner.serve.settings import Settings

_LOOK_EVERY = 30  # seconds, for a branch that the owner has switched


class Profile:
    def __init__(self, client: Client, gate: Gate, spec: HarnessSpec, settings: Settings) -> None:
        self._client, self._gate, self._spec, self._settings = client, gate, spec, settings
        self._takes: dict[Setting, list[str]] = {"model": []} if "--model" in spec.options else {}
        if spec.efforts:
            self._takes["effort"] = list(spec.efforts)
        self._unproved: dict[str, str] = {}  # only if it takes the relay's word
        self._models: dict[str | None, str] = {}  # what the CLI made of each that it was given
        self._told: Describe | None = None
        self._logged: tuple[str | None, str | None] = None, None
        self._timer: asyncio.TimerHandle | None = None
        gate.on_rules = self._note_rules

    def close(self) -> None:
        if self._timer:
            self._timer.cancel()

    @property
    def chooses_model(self) -> bool:
        return bool(self._value("model") or self._settings.harness.model)

    def applied_to(self, turn: Turn) -> Turn:
        model = self._value("model")

        def note_model(used: str) -> None:
            if self._models.get(model) != used:
                self._models[model] = used
                self.refresh()

        return replace(turn, model=model, effort=self._value("effort"), on_model=note_model)

    def announce(self) -> None:
        """Each time that the relay agrees to this runner."""
        self._told = None
        self.refresh()

    def refresh(self) -> None:
        self.close()
        self._timer = asyncio.get_running_loop().call_later(_LOOK_EVERY, self.refresh)
        model = self._value("model")
        shown = model or self._settings.harness.model or self._models.get(None, "")
        read_only = self._settings.harness.access == "read-only"
        now = replace(
            whereabouts.describe(self._spec.name, self._settings.workspace, self._client.keys),
            model=one_line(encodable(shown), 120),
            effort=self._value("effort") or "",
            settings=self._takes,
            in_place=not self._settings.worktree and not read_only,
            worktree=self._settings.worktree,
            read_only=read_only and not self._settings.workers,  # a front is so unasked
            workers=self._settings.workers,
        )
        if now != self._told:
            self._told = now
            self._client.submit(now, resend=False).add_done_callback(self._check_told)

    def _check_told(self, reply: asyncio.Future[None]) -> None:
        if reply.cancelled() or reply.exception():
            self._told = None  # the next look tries again

    def _value(self, setting: Setting) -> str | None:
        """None too for one that was set while another CLI served this agent, and does not fit."""
        subject = claims.SETTING + setting
        value = self._unproved.get(subject) or self._gate.checker.rules.value(subject)
        values = self._takes.get(setting)
        fits = values is not None and (not values or value in values)
        return value if fits and value != DEFAULT else None

    def _note_rules(self, proofs: list[str]) -> None:
        if self._gate.checker.trusting:
            for claim in (proof.claim for proof in map(claims.read, proofs) if proof):
                if len(claim.subjects) == 1 and claim.subjects[0].startswith(claims.SETTING):
                    self._unproved[claim.subjects[0]] = claim.value
        if (now := (self._value("model"), self._value("effort"))) != self._logged:
            self._logged = now
            model, effort = (one or DEFAULT for one in now)
            log(self._client.welcome.me.address, f"is set to model {model}, effort {effort}")
            if self._timer:
                self.refresh()
