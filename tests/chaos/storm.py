"""Sends the requests, injects the faults, and keeps the evidence for the audit."""

import asyncio
import os
import random
import signal
import time
from collections import defaultdict
from contextlib import AsyncExitStack, suppress
from pathlib import Path

from relay.client import connect
from relay.protocol.chat import History, Send
from relay.protocol.guards import SetBudget, SetGuard
from relay.protocol.work import Retry, Work
from tests.agent_clis import clean_environment
from tests.chaos import reading
from tests.chaos.evidence import Evidence
from tests.chaos.page import Page
from tests.chaos.proxy import Proxy
from tests.chaos.seats import Seat, Witness
from tests.serve.machines import Machine, gone
from tests.support import RelayProcess

LEASE = 2
KINDS = {
    "plain": 53,
    "write": 25,
    "handoff": 8,
    "quiet": 3,
    "later": 2,
    "fail": 3,
    "grandchild": 4,
    "daemon": 2,
}
FAULTS = {
    "kill a runner": 5,
    "kill the relay": 2,
    "suspend a runner": 3,
    "suspend the relay": 1,
    "cut a connection": 3,
    "leave a connection half-open": 3,
    "drain a runner": 1,
    "kill the web process": 2,
    "kill a runner and the relay": 1,
}
STEERED = 0.04  # of the requests to commands
THROUGH_THE_PAGE = 0.1
BURSTS_TO_A_MODEL_REQUEST = 3


class Storm:
    def __init__(self, root, *, seed, runners, models, requests, faults, patience):
        self.root, self.random = root, random.Random(seed)
        self.runners, self.requests, self.faults = runners, requests, faults
        self.patience = patience
        self.record = root / "record"
        self.evidence = Evidence(models=tuple(models))
        self.locks = defaultdict(asyncio.Lock)  # one fault at a time for each process

    async def run(self):
        began = time.monotonic()
        async with AsyncExitStack() as stack:
            await self._set_up(stack)
            async with asyncio.TaskGroup() as under_way:
                await self._blow(under_way)
            await self._calm()
            await self._retry_interrupted()
            await self._calm()
            await self._read_history()
            await reading.read_steps(self.ann, self.evidence)
            for seat in self.commands[::2]:
                await reading.apply_changes(self.ann, self.evidence, seat)
        await self._find_orphans()
        self._read_records()
        self.evidence.seconds = time.monotonic() - began
        return self.evidence

    async def _set_up(self, stack):
        self.record.touch()
        relay = RelayProcess(self.root / "relay", "--lease", str(LEASE))
        self.relay = await stack.enter_async_context(relay)
        self.ann = await relay.human("ann")
        await self.ann.call(SetGuard("general", 0))
        self.proxies, self.seats = [], []
        model = stack.enter_context(Witness(self.evidence))
        for name in [*(f"agent{number}" for number in range(self.runners)), *self.evidence.models]:
            await self._seat(stack, name, model)
        self.commands, self.models = self.seats[: self.runners], self.seats[self.runners :]
        proxy = await self._proxy(stack)
        laptop = await Machine(self.root / "web").sign_in(proxy.url, self.ann.token)
        self.page = Page(laptop, proxy, self.evidence)
        await self.page.start()
        stack.push_async_callback(self.page.stop)
        proxy = await self._proxy(stack)
        self.sender = await stack.enter_async_context(connect(proxy.url, self.ann.token))
        self.caught_up = asyncio.Event()
        stack.callback(asyncio.create_task(self._follow()).cancel)

    async def _proxy(self, stack):
        self.proxies.append(proxy := await Proxy(self.relay.port).start())
        stack.callback(proxy.close)
        return proxy

    async def _seat(self, stack, name, model):
        agent = await self.relay.agent(self.ann, name)
        await agent.close()
        await self.ann.call(SetBudget(name, turns=0))
        env = {"CHAOS_RECORD": str(self.record)}
        if name in self.evidence.models:
            env |= await asyncio.to_thread(clean_environment, model, self.root / f"{name}-home")
        machine = Machine(self.root / name, **env)
        if len(self.seats) % 2 == 0:
            machine.make_repository()
        await machine.sign_in((await self._proxy(stack)).url, agent.token)
        self.seats.append(seat := Seat(name, machine, self.evidence))
        await seat.start()
        stack.callback(self._keep_log, seat)
        stack.push_async_callback(seat.stop)

    def _keep_log(self, seat):
        log = "".join(served.log for served in seat.machine.runners)
        (self.root / f"{seat.name}.log").write_text(log)
        if "Traceback" in log:
            self.evidence.crashes.append(f"{seat.name} logged a traceback")

    async def _follow(self):
        async for message in self.sender.follow("general", since=0):
            self.evidence.followed.append(message.seq)
            self.caught_up.set()

    async def _blow(self, under_way):
        """Each fault lands among a burst of requests, while turns start, run and end."""
        draw = self.random
        deck = []
        for burst in range(self.faults):
            first, last = (self.requests * n // self.faults for n in (burst, burst + 1))
            for number in range(first, last):
                under_way.create_task(self._ask_command(number, random.Random(draw.random())))
            if self.models and burst % BURSTS_TO_A_MODEL_REQUEST == 0:
                under_way.create_task(self._ask_model(burst, random.Random(draw.random())))
            await asyncio.sleep(draw.uniform(0, 0.3))
            deck = deck or draw.sample(list(FAULTS), sum(FAULTS.values()), counts=FAULTS.values())
            # Seeded apart, so that the order in which faults run changes no later draw.
            under_way.create_task(self._inject(deck.pop(), random.Random(draw.random())))
            await asyncio.sleep(0.6)

    async def _ask_command(self, number, draw):
        asked, other = draw.sample(self.commands, 2)
        (kind,) = draw.choices(list(KINDS), KINDS.values())
        body = f"r{number} {kind} {draw.choice([0, 0, 0.02, 0.1, 0.3])} {other.name}"
        await asyncio.sleep(draw.uniform(0, 0.3))
        if draw.random() < THROUGH_THE_PAGE:
            return self.page.post(body, asked.name)
        seq = await self._send(body, asked)
        if draw.random() < STEERED:
            await self._send(f"s{number} plain 0", asked, reply_to=seq, steer="soon")
        return None

    async def _ask_model(self, number, draw):
        """Its steers come before its turn, during it or after it."""
        asked = draw.choice(self.models)
        seq = await self._send(f"m{number} model [[drip 8 0.5]]", asked)
        for letter in "ab":
            await asyncio.sleep(draw.uniform(0, 0.6))
            body, when = f"m{number}{letter} model [[drip 8 0.3]]", draw.choice(["soon", "now"])
            await self._send(body, asked, reply_to=seq, steer=when)

    async def _send(self, body, seat, **fields):
        sent = await self.sender.call(Send("general", body, to=[seat.name], **fields))
        self.evidence.acknowledged[body] = sent.seq
        return sent.seq

    async def _inject(self, fault, draw):
        self.evidence.faults[fault] += 1
        # Few agents are models, and only they take steers.
        seat = draw.choice(self.models if self.models and draw.random() < 0.4 else self.commands)
        proxy = draw.choice(self.proxies)
        if fault == "kill the web process":
            return await self._kill_web(draw)
        seconds = draw.choice([0.2, LEASE / 2, LEASE * 1.5])
        if fault == "cut a connection":
            return proxy.cut()
        if fault == "leave a connection half-open":
            # Past a minute, only the product's own keepalive can end it.
            seconds = draw.choice([seconds] * 9 + [self.patience if self.faults > 50 else seconds])
            return proxy.half_open(draw.choice(["client", "relay", "both"]), seconds)
        async with self.locks["relay" if "relay" in fault else seat.name]:
            served = seat.served
            match fault:
                case "kill a runner":
                    self.evidence.killed[seat.name] += 1
                    served.signal(signal.SIGKILL)
                case "drain a runner":
                    self.evidence.killed[seat.name] += "leaves" in served.log  # a second signal
                    served.signal(signal.SIGTERM)
                case "kill the relay":
                    await self.relay.restart()
                case "kill a runner and the relay":
                    await self.relay.kill()
                    await asyncio.sleep(draw.uniform(0, 0.5))  # in which its turn may end
                    self.evidence.killed[seat.name] += 1
                    seat.served.signal(signal.SIGKILL)
                    await self.relay.start()
                case "suspend a runner":
                    await suspend(served.signal, seconds)
                case "suspend the relay":
                    await suspend(self.relay.process.send_signal, seconds)
        return None

    async def _kill_web(self, draw):
        """With a message in it. By turns the relay has stored that, or has never heard of it."""
        async with self.locks["web"]:
            if self.page.restarts % 2:
                self.page.proxy.half_open("both", LEASE)
            else:
                self.page.proxy.withhold_replies()
            body = f"w{len(self.evidence.posted)} plain 0"
            self.page.post(body, draw.choice(self.commands).name)
            await asyncio.sleep(draw.uniform(0.1, 0.5))
            await self.page.restart()

    async def _calm(self):
        """Wait until no work is open. What still is after `patience` is for the audit to name."""
        await self.ann.observe()
        with suppress(TimeoutError):
            async with asyncio.timeout(self.patience):
                await self.page.outbox.join()
                while await self.ann.call(Work("general", limit=1)):
                    self.ann.events.clear()
                    await self.ann.next_event(object)

    async def _retry_interrupted(self):
        for message in await self._history():
            for delivery in message.deliveries:
                if delivery.reason == "interrupted":
                    agent = delivery.to.partition("@")[0]
                    self.evidence.interrupted[agent] += 1
                    if not message.from_agent:
                        self.evidence.retried[agent, message.seq] += 1
                        await self.ann.call(Retry("general", message.seq))

    async def _read_history(self):
        self.evidence.history = await self._history()
        with suppress(TimeoutError):
            async with asyncio.timeout(self.patience):
                while len(self.evidence.followed) < len(self.evidence.history):
                    self.caught_up.clear()
                    await self.caught_up.wait()
        for name, log in ("the relay", self.relay.log), ("the web process", self.page.log):
            if "Traceback" in log.read_text():
                self.evidence.crashes.append(f"{name} logged a traceback")

    async def _history(self):
        found, cursor, more = [], 0, True
        while more:
            page = await self.ann.call(History("general", since=cursor, limit=1000))
            found, cursor, more = found + page.messages, page.cursor, page.more
        return found

    async def _find_orphans(self):
        """Every runner has been killed by now. Whatever has this run's variable came from one."""
        mark = f"CHAOS_RECORD={self.record}\0".encode()
        pids = []
        for process in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):
                if mark in (process / "environ").read_bytes():
                    pids.append(int(process.name))
        waits = {asyncio.create_task(gone(pid)): pid for pid in pids}
        _, lingering = await asyncio.wait(waits, timeout=10) if waits else ((), ())
        for wait in lingering:
            self.evidence.orphans.append(waits[wait])
            os.kill(waits[wait], signal.SIGKILL)
            await wait

    def _read_records(self):
        for line in self.record.read_text().splitlines():
            event, agent, seq, turn, run = line.split()
            self.evidence.records[event, agent, int(seq), int(turn)] += 1
            if event == "end":
                self.evidence.last_run[int(seq)] = run


async def suspend(send_signal, seconds):
    send_signal(signal.SIGSTOP)
    try:
        await asyncio.sleep(seconds)
    finally:
        send_signal(signal.SIGCONT)
