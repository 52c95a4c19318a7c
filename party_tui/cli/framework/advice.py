"""A command that is advised must act where, and as whom, the one that was typed did."""

from argparse import Namespace

from relay.advice.shell import SHELL
from relay.errors import NextStep


def sentence(step: NextStep | None, args: Namespace) -> str:
    return SHELL.sentence(in_context(step, args))


def in_context(step: NextStep | None, args: Namespace) -> NextStep | None:
    """Adds the typed -c and --as. Without them, `party cancel 3` would mean another request."""
    if not step:
        return None
    typed = {"channel": getattr(args, "channel", ""), "as": getattr(args, "as_name", "")}
    given = {name: value for name, value in step.items() if name != "as"}
    return {name: value for name, value in typed.items() if value} | given
