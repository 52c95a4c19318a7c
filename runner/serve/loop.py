"""A runner's life: its checks, its agent and that agent's worker, its signals, and leaving."""

import asyncio
import signal
from collections.abc import Callable
from contextlib import AsyncExitStack, suppress

from msgspec.structs import replace

from relay.client import Client, connect
from relay.errors import Refusal
from relay.transport.retry import Locator, locate
from runner import harness as harnesses
from runner.harness.base import Harness
from runner.locks import Instance, instances_in
from runner.serve import workers
from runner.serve.agent import Agent
from runner.serve.gate import Gate
from runner.serve.intake import Intake
from runner.serve.log import log
from runner.serve.outage import Provider
from runner.serve.profile import Profile
from runner.serve.settings import Settings, check
from runner.serve.state import takeover
from runner.serve.state.journal import Journal, folder_of
from runner.serve.state.sessions import Sessions

# How long a leaving runner waits for the relay to take outcomes. They are in the journal.
POSTING_TIME = 5


class Runner:
    """Entering it checks the settings and the harness, before any agent is involved."""

    _instance: Instance
    _harness: Harness

    def __init__(self, settings: Settings) -> None:
        self._settings = replace(settings, workspace=settings.workspace.resolve())
        self._stack = AsyncExitStack()
        self._intakes: list[Intake] = []
        self._changed = asyncio.Event()
        self._signals = 0
        self._url = ""

    async def __aenter__(self) -> "Runner":
        settings = self._settings
        check(settings)
        async with self._stack as stack:
            self._instance = Instance(instances_in(settings.harness.party_home))
            stack.callback(self._instance.close)
            holds = self._instance.for_reaper()
            options = replace(settings.harness, served=settings.workspace, reaper_holds=holds)
            self._harness = harnesses.load(options)
            stack.push_async_callback(self._harness.close)
            for finding in await self._harness.check():
                if finding.state == "error":
                    raise Refusal("cannot_serve", f"{finding.detail} {finding.fix}".strip())
                if finding.state == "warning":
                    log("warning:", f"{finding.detail} {finding.fix}")
            if self._harness.spec.resume:
                await takeover.listen(self._instance, self._harness, stack)
            self._stack = stack.pop_all()
        return self

    async def __aexit__(self, *exc: object) -> None:
        await self._stack.aclose()

    async def serve(self, url: Locator, token: str) -> None:
        settings = self._settings
        self._url = url if isinstance(url, str) else ""
        locator = url if isinstance(url, str) else lambda: self._locate(url)
        client = await self._stack.enter_async_context(connect(locator, token))
        if client.welcome.me.kind != "agent":
            raise Refusal("forbidden", "Only an agent can be served. Name one with --name.")
        if settings.workers:
            worker_token = await workers.enrol(client, token)
            worker = await self._stack.enter_async_context(connect(locator, worker_token))
            self._start_intake(
                worker, workers.worker_settings(settings), settings.workers, worker=True
            )
            await self._until(lambda: self._intakes[0].has_served or self._leaving())
            settings = workers.front_settings(settings, sandboxed=self._harness.spec.sandbox)
        self._listen_for_signals()
        if not self._leaving():
            self._start_intake(client, settings, 1)
        await self._until(self._leaving)
        await self._leave()

    def _locate(self, url: Locator) -> str:
        self._url = locate(url)
        return self._url

    def _start_intake(
        self, client: Client, settings: Settings, slots: int, *, worker: bool = False
    ) -> None:
        welcome, home = client.welcome, settings.harness.party_home
        journal = Journal(folder_of(home, welcome.relay, welcome.me.id))
        self._stack.callback(journal.close)
        components = self._harness.spec.status_components
        provider = Provider(client, welcome.me.address, settings.outage_url, components)
        self._stack.callback(provider.close)
        worktrees = None
        if settings.worktree or (home / "worktrees").exists():
            from runner.worktrees.pool import Worktrees

            worktrees = Worktrees(settings.workspace, home, journal.id)
        gate = Gate(client, settings, sandboxed=self._harness.spec.sandbox, worker=worker)
        self._stack.callback(gate.close)
        profile = Profile(client, gate, self._harness.spec, settings)
        self._stack.callback(profile.close)
        agent = Agent(
            settings=settings,
            harness=self._harness,
            instance=self._instance,
            client=client,
            url=lambda: self._url,
            gate=gate,
            profile=profile,
            journal=journal,
            sessions=Sessions(journal, self._instance),
            provider=provider,
            worktrees=worktrees,
        )
        self._intakes.append(Intake(agent, slots, self._changed.set))
        self._stack.push_async_callback(self._intakes[-1].close)

    def _listen_for_signals(self) -> None:
        loop = asyncio.get_running_loop()
        for number in signal.SIGTERM, signal.SIGINT, signal.SIGHUP:
            if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # nohup
                loop.add_signal_handler(number, self._on_signal, number)
                self._stack.callback(loop.remove_signal_handler, number)

    def _on_signal(self, number: int) -> None:
        # A closing terminal can hang up twice, and nobody means that as "stop".
        self._signals = max(self._signals, 1) if number == signal.SIGHUP else self._signals + 1
        name = self._intakes[-1].agent.name
        if self._signals > 1:
            log(name, "is stopping its turn")
            for intake in self._intakes:
                intake.stop()
        elif any(intake.working for intake in self._intakes):
            log(name, "is finishing its turn before it leaves; a second signal stops the turn")
        self._changed.set()

    def _leaving(self) -> bool:
        return bool(self._signals) or any(one.failure or one.draining for one in self._intakes)

    async def _leave(self) -> None:
        intakes = self._intakes
        for intake in intakes:
            intake.drain()
        await self._until(
            lambda: any(one.failure for one in intakes) or not any(one.working for one in intakes)
        )
        for intake in intakes:
            intake.stop()
        await self._until(lambda: not any(intake.working for intake in intakes))
        with suppress(TimeoutError):
            async with asyncio.timeout(POSTING_TIME):
                await self._until(lambda: not any(intake.busy for intake in intakes))
        for name in (intake.agent.name for intake in intakes if intake.busy):
            log(name, "could not reach the relay; its next start posts the outcome")
        for intake in intakes:
            if intake.failure:
                raise intake.failure
            log(intake.agent.name, "has left")

    async def _until(self, done: Callable[[], object]) -> None:
        while not done():
            self._changed.clear()
            await self._changed.wait()
