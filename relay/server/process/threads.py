"""Threads for slow work, shared so that nobody's work waits behind another org's."""

from __future__ import annotations

import asyncio
import contextlib
import threading
from collections import Counter, deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

Task = tuple[Callable[[], Any], Callable[[Any], None]]


@dataclass
class _Org:
    running: Counter[int] = field(default_factory=Counter)  # by owner
    waiting: dict[int, deque[Task]] = field(default_factory=dict)  # by owner, next in line first


class FairPool:
    """Each org has threads of its own, since one that hangs cannot be taken back.

    An owner and their agents get only a part of those, and owners take turns at a free one.
    """

    def __init__(self, *, per_org: int, per_owner: int) -> None:
        self._loop = asyncio.get_running_loop()
        self._per_org = per_org
        self._per_owner = per_owner
        self._orgs: dict[str, _Org] = {}
        self._closed = False

    def submit(
        self, org: str, owner: int, work: Callable[[], Any], then: Callable[[Any], None]
    ) -> None:
        """`then` runs on the event loop, with the result of `work` or its exception."""
        share = self._orgs.setdefault(org, _Org())
        share.waiting.setdefault(owner, deque()).append((work, then))
        self._start_next(share)

    def close(self) -> None:
        self._closed = True

    def _start_next(self, org: _Org) -> None:
        if self._closed or not org.waiting or org.running.total() >= self._per_org:
            return
        owner = min(org.waiting, key=org.running.__getitem__)
        if org.running[owner] >= self._per_owner:
            return
        queue = org.waiting.pop(owner)
        task = queue.popleft()
        if queue:
            org.waiting[owner] = queue
        org.running[owner] += 1
        # A daemon, so that a receiver that hangs does not delay the relay's exit.
        threading.Thread(target=self._run, args=(org, owner, *task), daemon=True).start()

    def _run(
        self, org: _Org, owner: int, work: Callable[[], Any], then: Callable[[Any], None]
    ) -> None:
        try:
            result = work()
        except Exception as error:
            result = error

        def finish() -> None:
            org.running[owner] -= 1
            self._start_next(org)
            if not self._closed:
                then(result)

        with contextlib.suppress(RuntimeError):  # the loop has closed
            self._loop.call_soon_threadsafe(finish)
