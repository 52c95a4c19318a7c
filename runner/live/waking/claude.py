"""An interactive claude that is idle, though its hook does not know: Esc runs no hook.

Claude Code keeps each session's status in a file, and gives its MCP servers a socket that starts
a turn. While the hook waits too, the relay gives the work to the hook.
"""

from __future__ import annotations

import asyncio
import json
import os
import socket
import time
from collections.abc import AsyncIterator
from contextlib import suppress
from pathlib import Path

from runner.live.waking.session import LOOK_EVERY, Idle

_HOOKS_HEAD_START = 2  # seconds


class Claude:
    def __init__(self) -> None:
        home = Path(os.environ.get("CLAUDE_CONFIG_DIR") or Path.home() / ".claude")
        self._status = home / "sessions" / f"{os.getppid()}.json"

    @classmethod
    def find(cls) -> Claude | None:
        headless = os.environ.get("CLAUDE_CODE_ENTRYPOINT", "").startswith("sdk")
        return cls() if os.environ.get("CLAUDE_CODE_MESSAGING_SOCKET") and not headless else None

    async def states(self) -> AsyncIterator[Idle | None]:
        while True:
            yield self._look()
            await asyncio.sleep(LOOK_EVERY)

    def _look(self) -> Idle | None:
        with suppress(OSError, ValueError):
            match json.loads(self._status.read_bytes()):
                case {"kind": "interactive", "status": "idle", "statusUpdatedAt": int(since)}:
                    if time.time() - since / 1000 > _HOOKS_HEAD_START:
                        return Idle(str(since))
        return None

    def tell(self, idle: Idle, text: str) -> bool:
        if self._look() != idle:
            return False
        lines = (
            {"type": "auth", "token": os.environ.get("CLAUDE_CODE_MESSAGING_TOKEN", "")},
            {"type": "user", "message": {"role": "user", "content": text}},
        )
        with socket.socket(socket.AF_UNIX) as inbox:
            inbox.settimeout(10)
            inbox.connect(os.environ["CLAUDE_CODE_MESSAGING_SOCKET"])
            inbox.sendall("".join(f"{json.dumps(line)}\n" for line in lines).encode())
        return True
