"""Sealed steps that the relay has not confirmed, on disk for a later runner to send.

A file holds one `add_steps` call to a line, and is named after the process that wrote it.
"""

from contextlib import suppress
from pathlib import Path

import msgspec

from relay.errors import Refusal
from relay.protocol.events import Job
from relay.protocol.steps import AddSteps
from runner import files
from runner.serve.agent import Agent


class Spool:
    def __init__(self, agent: Agent, job: Job) -> None:
        self.end = 0  # the first piece that it lacks
        self._agent, self._job = agent, job
        self._path: Path | None = None

    def add(self, op: AddSteps) -> None:
        agent, job = self._agent, self._job
        name = f"{agent.instance.id}.{job.delivery}.{job.fence}.{_epoch(agent)}"
        self._path, self.end = self._path or _folder(agent) / name, op.batch.end
        with suppress(Refusal, OSError), files.open_private(self._path) as file:
            file.write(msgspec.json.encode(op) + b"\n")

    def discard(self) -> None:
        if self._path:
            with suppress(OSError):
                self._path.unlink()
            self._path = None


def instances(agent: Agent) -> set[str]:
    """The processes that have files."""
    return {path.name.partition(".")[0] for path in _files(agent)}


async def send_left(agent: Agent, instance: str) -> None:
    """Those of a process that has gone."""
    for path in _files(agent):
        if path.name.startswith(f"{instance}."):
            with suppress(OSError):
                await _send(agent, path)


async def _send(agent: Agent, path: Path) -> None:
    # After a restore, its delivery's id may be another's.
    lines = path.read_bytes().splitlines() if path.suffix == f".{_epoch(agent)}" else []
    try:
        for line in lines:
            with suppress(ValueError):  # a kill cut it short
                await agent.client.call(msgspec.json.decode(line, type=AddSteps))
    except Refusal as refusal:
        if refusal.is_temporary or refusal.code == "closed":
            return
    path.unlink()


def _files(agent: Agent) -> list[Path]:
    try:
        return sorted(_folder(agent).iterdir())
    except OSError:
        return []


def _folder(agent: Agent) -> Path:
    return agent.journal.folder / "steps"


def _epoch(agent: Agent) -> str:
    return str(agent.client.welcome.epoch).encode().hex()[:64]
