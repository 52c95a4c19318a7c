"""Reads that a tab shows and the store does not hold, such as a search."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Coroutine, Hashable
from typing import Any, TypeVar

from relay.errors import Refusal

R = TypeVar("R")


class Snapshots:
    """A view asks while it renders. What is stale stays on show until its successor arrives."""

    def __init__(self, on_change: Callable[[], object]) -> None:
        self._on_change = on_change
        self._values: dict[Hashable, Any] = {}
        self._fresh: set[Hashable] = set()
        self.loading: dict[Hashable, asyncio.Task[None]] = {}

    def get(self, name: Hashable, read: Callable[[], Coroutine[Any, Any, R]]) -> R | None:
        """None until it has arrived. Raises the refusal that came in its place."""
        if name not in self._fresh and name not in self.loading:
            self._fresh.add(name)
            self.loading[name] = asyncio.create_task(self._load(name, read))
        value: R | Refusal | None = self._values.get(name)
        if isinstance(value, Refusal):
            raise value.with_traceback(None)
        return value

    def outdate(self, name: Hashable) -> None:
        if name in self._fresh:
            self._fresh.remove(name)
            self._on_change()

    def outdate_all(self) -> None:
        self._fresh.clear()

    def clear(self) -> None:
        for task in self.loading.values():
            task.cancel()
        self._values, self._fresh, self.loading = {}, set(), {}

    async def _load(self, name: Hashable, read: Callable[[], Coroutine[Any, Any, Any]]) -> None:
        try:
            self._values[name] = await read()
        except Refusal as refusal:
            if refusal.code != "unreachable":  # a reconnect outdates them all
                self._values[name] = refusal
        del self.loading[name]
        self._on_change()
