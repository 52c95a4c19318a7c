"""`python -m party_tui.launchd KEY_FILE ARG…`: `party`, with what systemd would do for it.

launchd reads no file of variables, and can only restart after every failure or after none.
"""

import os
import sys
from pathlib import Path

from party_tui.cli.commands.operations.units import FINAL_STATUSES
from party_tui.cli.main import party


def read_variables(path: Path) -> dict[str, str]:
    """Lines of NAME=value, the value perhaps in quotes. Nothing is expanded."""
    variables = {}
    for line in path.read_text("utf-8-sig").splitlines() if path.exists() else ():
        name, equals, value = (part.strip() for part in line.partition("="))
        if equals and name.isidentifier():
            quoted = len(value) > 1 and value[0] == value[-1] and value[0] in "'\""
            variables[name] = value[1:-1] if quoted else value
    return variables


if __name__ == "__main__":
    os.environ.update(read_variables(Path(sys.argv.pop(1))))
    try:
        party()
    except SystemExit as end:
        sys.exit(0 if end.code in FINAL_STATUSES else end.code)
