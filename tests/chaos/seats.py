"""The agents of a run, and the model behind those that are a real CLI."""

import asyncio
import json
import re
import signal
from pathlib import Path
from typing import NamedTuple

from tests.mock_model import MockModel

JOB = Path(__file__).with_name("job.sh")
UNREACHABLE = 4
_TOLD = re.compile(
    r"(\[[0-9a-f]{8}\]) (?:Request (\d+) from|While you work on [^,]+, \S+ adds this in (\d+))"
)


class Seat:
    """One agent, with a runner that is started again whenever it ends."""

    def __init__(self, name, machine, evidence):
        self.name, self.machine, self._evidence = name, machine, evidence
        self.is_model = name in evidence.models
        harness = [name] if self.is_model else ["command", "--", "sh", JOB, name]
        self._words = ("--env", "CHAOS_RECORD", "--runner", *harness)

    async def start(self):
        self.served = await self.machine.serve(*self._words)
        self._keeper = asyncio.create_task(self._keep())

    async def stop(self):
        self._keeper.cancel()
        await self.machine.close()

    async def _keep(self):
        while True:
            status = await self.served.process.wait()
            await self.served.exited()
            if status not in (0, -signal.SIGKILL, -signal.SIGTERM, UNREACHABLE):
                self._evidence.crashes.append(f"{self.name} left with {status}: {self.served.log}")
            self.served = await self.machine.launch(*self._words)


class Told(NamedTuple):
    """One time that a runner gave a model a message to act on. Each time has a mark of its own."""

    seq: int
    as_steer: bool
    mark: str


class Witness(MockModel):
    """Keeps of each request only what the runner had told the model by then."""

    def __init__(self, evidence):
        super().__init__()
        self._evidence = evidence

    def record(self, path, headers, body):
        found = _TOLD.findall(json.dumps(body))
        told = [Told(int(request or steer), bool(steer), mark) for mark, request, steer in found]
        self._evidence.conversations.append(told)
