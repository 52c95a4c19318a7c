"""A command that is advised must act where, and as whom, the one that was typed did."""

import shlex
import sys
from argparse import Namespace
from contextlib import suppress

from relay.advice import purpose
from relay.advice.shell import SHELL
from relay.errors import NextStep, Refusal

_LONGEST_COMMAND = 2000


def explain(refusal: Refusal) -> str:
    step = refusal.next
    if step and step.get("op") == "send_again" and (command := _with_key(str(step.get("key")))):
        return f"{refusal.message} To {purpose(step)}: `{command}`."
    return SHELL.explain(refusal)


def _with_key(key: str) -> str | None:
    """The command as it was typed, unless that cannot be shown as it is."""
    words = sys.argv[1:]
    end = words.index("--") if "--" in words else len(words)
    if key not in words and f"--key={key}" not in words:
        words[end:end] = ["--key", key]
    command = shlex.join(["party", *words])
    return command if command.isprintable() and len(command) < _LONGEST_COMMAND else None


def is_dead_end(refusal: Refusal) -> bool:
    """The relay cannot know that this home has nobody else to act as."""
    if refusal.code != "forbidden" or (refusal.next or {}).get("op") != "act_as":
        return False
    from runner.identity.home import Home

    try:
        return len(Home().identities()) < 2
    except Refusal:
        return True


def of_outdated_local_relay(refusal: Refusal, args: Namespace) -> Refusal | None:
    """A command that acts as nobody, such as `party join`, was not refused by it."""
    if "as_name" not in args or refusal.code not in ("unknown_op", "incompatible", "bad_request"):
        return None
    from runner.identity import local_relay
    from runner.identity.home import Home

    with suppress(Refusal):
        if (login := Home().acting(args.as_name)).is_local:
            with login.connect() as client:
                if client.welcome.owner_key is None:
                    outdated = local_relay.outdated()
                    return Refusal(refusal.code, outdated.message, outdated.next)
    return None


def sentence(step: NextStep | None, args: Namespace) -> str:
    return SHELL.sentence(in_context(step, args))


def in_context(step: NextStep | None, args: Namespace) -> NextStep | None:
    """Adds the typed -c and --as. Without them, `party cancel 3` would mean another request."""
    if not step:
        return None
    typed = {"channel": getattr(args, "channel", ""), "as": getattr(args, "as_name", "")}
    given = {name: value for name, value in step.items() if name != "as"}
    return {name: value for name, value in typed.items() if value} | given
