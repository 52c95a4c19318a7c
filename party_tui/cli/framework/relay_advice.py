"""A command that is advised must act where, and as whom, the one that was typed did."""

import re
import shlex
from argparse import Namespace

from party_tui.cli.framework import table


def in_context(advice: str, args: Namespace) -> str:
    """Adds the typed -c and --as. Without them, `party cancel 3` would mean another request."""
    typed = {"-c": getattr(args, "channel", ""), "--as": getattr(args, "as_name", "")}

    def completed(quoted: re.Match[str]) -> str:
        words = quoted[1].split()
        family = table.family(words[0]) if words[0] not in ("serve", "setup") else {}
        command = family.get(" ".join(words[:2])) or family.get(words[0])
        if command and table.CHANNEL in command.arguments:
            for option, value in typed.items():
                words += [option, shlex.quote(value)] if value and option not in words else []
        return f"`party {' '.join(words)}`"

    return re.sub(r"`party (\w[^`]*)`", completed, advice)
