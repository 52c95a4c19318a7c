"""An MCP server runs outside the sandbox, so one that a turn may have changed asks first.

What a folder holds when it is first served is the owner's own doing, and is pinned. So is
whatever the owner allows later.
"""

import hashlib
import os
import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import msgspec

from runner import files
from runner.harness.base import Options, ToolCall, Turn
from runner.harness.mcp_servers import Server

FORMAT = "pins-1"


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
        self._served = served
        self._denied: set[str] = set()

    def begin(self, candidates: Mapping[str, Candidate]) -> None:
        """Call it before any turn has run in the folder."""
        if not self._file.exists():
            digests = (_digest(one, self._served) for one in candidates.values())
            files.replace(self._file, "".join(f"{one}\n" for one in digests if one).encode())

    async def allowed(self, candidates: Mapping[str, Candidate], turn: Turn) -> dict[str, Server]:
        """Raises NotYet while the owner has not answered."""
        self.begin(candidates)
        pinned, servers = self._file.read_text().split(), {}
        for name, candidate in candidates.items():
            digest, server = _digest(candidate, turn.workspace), candidate.server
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
            servers[name] = server
        return servers


def _digest(candidate: Candidate, workspace: Path) -> str:
    """Of its definition and the workspace's files that it names. Empty if no turn has a say."""
    server, root = candidate.server, Path(os.path.realpath(workspace))
    words = [server.command, *(word.rpartition("=")[2] for word in server.args)]
    paths = [Path(os.path.normpath(root / word)) for word in words]
    named = [path for path in paths if path.is_relative_to(root) and _is_readable(path)]
    if not (named or candidate.from_project):
        return ""
    digest = hashlib.sha256(msgspec.json.encode(server, order="sorted"))
    for path in named:
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()


def _is_readable(path: Path) -> bool:
    return os.path.isfile(path) and os.access(path, os.R_OK)
