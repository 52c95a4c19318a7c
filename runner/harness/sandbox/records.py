"""What is kept on disk about a workspace, to outlast a runner and to serve its other agents."""

import hashlib
import json
import os
from contextlib import suppress
from pathlib import Path

from relay.errors import Refusal
from runner import files

WARNINGS_FORMAT = "warnings-1"


def file(party_home: Path, format: str, workspace: Path) -> Path:
    name = hashlib.sha256(os.fsencode(workspace)).hexdigest()[:24]
    return party_home / "runners" / format / name


class Untold:
    """Warnings that wait for a workspace's next answer. The runner's log has them regardless."""

    def __init__(self, party_home: Path, workspace: Path) -> None:
        self._file = file(party_home, WARNINGS_FORMAT, workspace.resolve())

    def add(self, warning: str) -> None:
        with suppress(OSError, Refusal), files.open_private(self._file) as kept:
            kept.write(f"{json.dumps(warning)}\n".encode())

    def take(self) -> list[str]:
        warnings = []
        with suppress(OSError):
            for line in self._file.read_bytes().splitlines():
                with suppress(ValueError):  # cut short by a crash
                    warnings.append(json.loads(line))
            self._file.unlink()
        return warnings
