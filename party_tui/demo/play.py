"""What a scripted agent can do in its turn: the same steps as a model."""

import asyncio
from collections.abc import Awaitable, Callable
from itertools import count

from party_tui.demo import project
from runner.harness.base import Turn
from runner.harness.steering import Steer
from runner.harness.steps import SteerTaken, Text, Todo, TodoList, ToolResult, ToolUse


class Play:
    """`pace` scales its pretended thinking time. `shell` runs a command as part of the turn."""

    def __init__(self, turn: Turn, pace: float, shell: Callable[[str], Awaitable[object]]) -> None:
        self.request = turn.prompt
        self.number = int(turn.env["PARTY_TURN"])
        self.folder = turn.workspace
        self.shell = shell
        self.steers: list[Steer] = []
        self.calls = 0
        self._turn = turn
        self._pace = pace
        self._ids = map(str, count())

    async def say(self, text: str) -> None:
        passage = next(self._ids)
        for word in text.split(" "):
            self._turn.on_step(Text(passage, f"{word} "))
            await asyncio.sleep(0.04 * self._pace)

    async def tool(self, name: str, subject: str, output: str, *, failed: bool = False) -> None:
        self.calls += 1
        self._turn.on_step(ToolUse(call := next(self._ids), name, subject))
        await asyncio.sleep((1.6 if name == "Bash" else 0.7) * self._pace)
        self._turn.on_step(ToolResult(call, output, failed))
        await self._take_steers()

    async def read(self, name: str) -> None:
        await self.tool("Read", name, (self.folder / name).read_text("utf-8"))

    async def edit(self, name: str, text: str) -> None:
        verb = "Edit" if (self.folder / name).exists() else "Write"
        project.write(self.folder / name, text)
        await self.tool(verb, name, text)

    def plan(self, items: tuple[str, ...], done: int) -> None:
        todos = (
            Todo(text, "completed" if n < done else "in_progress" if n == done else "pending")
            for n, text in enumerate(items)
        )
        self._turn.on_step(TodoList(tuple(todos)))

    async def _take_steers(self) -> None:
        while self.steers and self._turn.steering:
            self._turn.steering.confirm(steer := self.steers.pop(0))
            self._turn.on_step(SteerTaken(steer.id, steer.text))
            await self.say("Noted. I will take that into account.")
