"""Looking in a CLI's own record of a session."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import msgspec


class _Record(msgspec.Struct):
    type: str = ""


def has(files: Iterable[Path], words: str, kinds: Iterable[str]) -> bool:
    """Whether a record of one of these kinds holds `words`, which need no escaping in JSON."""
    for file in files:
        with suppress(OSError), open(file, "rb") as lines:
            for line in (line for line in lines if words.encode() in line):
                with suppress(ValueError):
                    if msgspec.json.decode(line, type=_Record).type in kinds:
                        return True
    return False
