"""An MCP server runs outside the sandbox, so one that a turn may have changed asks first.

What a folder holds when it is first served is the owner's own doing, and is pinned. So is
whatever the owner allows later.
"""

import asyncio
import hashlib
import os
import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import msgspec

from runner import files
from runner.harness import server_code
from runner.harness.base import Options, ToolCall, Turn
from runner.harness.mcp_servers import Server
from runner.harness.process import environment

FORMAT = "pins-1"
# Python would run what a turn has left in `__pycache__`, which changes too often to be watched.
BYTECODE = "PYTHONPYCACHEPREFIX"


class Candidate(NamedTuple):
    server: Server
    from_project: bool  # its definition is a file of the project


class NotYet(Exception):
    def __init__(self, call: ToolCall) -> None:
        self.call = call


class Pins:
    """A file of digests, one a line, for each served folder and CLI."""

    def __init__(self, options: Options, served: Path) -> None:
        name = hashlib.sha256(os.fsencode(served)).hexdigest()[:24]
        self._file = options.party_home / "runners" / FORMAT / f"{options.runner}-{name}"
        self._bytecode = {BYTECODE: str(options.party_home / "runners" / "bytecode")}
        self._served = served
        self._path = environment.of_runner(options).get("PATH", os.defpath)
        self._denied: set[str] = set()

    def begin(self, candidates: Mapping[str, Candidate]) -> None:
        """Call it before any turn has run in the folder."""
        if not self._file.exists():
            digests = (self._digest(one, self._served) for one in candidates.values())
            files.replace(self._file, "".join(f"{one}\n" for one in digests if one).encode())

    async def allowed(self, candidates: Mapping[str, Candidate], turn: Turn) -> dict[str, Server]:
        """Raises NotYet while the owner has not answered."""
        self.begin(candidates)
        pinned, servers = self._file.read_text().split(), {}
        for name, candidate in candidates.items():
            server = candidate.server
            digest = await asyncio.to_thread(self._digest, candidate, turn.workspace)
            if digest in self._denied:
                continue
            if digest and digest not in pinned:
                runs = server.url.partition("?")[0] or shlex.join([server.command, *server.args])
                call = ToolCall("server", "StartServer", name, True, f"{runs} ({digest[:8]})")
                if (verdict := await turn.approve(call)) == "not-yet":
                    raise NotYet(call)
                if verdict == "deny":
                    self._denied.add(digest)
                    continue
                with files.open_private(self._file) as file:
                    file.write(f"{digest}\n".encode())
            if digest and server.command:
                server = msgspec.structs.replace(server, env=self._bytecode | server.env)
            servers[name] = server
        return servers

    def _digest(self, candidate: Candidate, workspace: Path) -> str:
        """Of its definition and its code in the workspace. Empty if no turn has a say."""
        server = candidate.server
        code = server_code.fingerprint(server, Path(os.path.realpath(workspace)), self._path)
        if not (code or candidate.from_project):
            return ""
        return hashlib.sha256(msgspec.json.encode(server, order="sorted") + code).hexdigest()
