"""The entry points: find the command, parse its arguments, and report how it ended."""

from __future__ import annotations

import gc
import os
import sys
from collections.abc import Callable
from io import TextIOWrapper
from typing import NoReturn

from party_tui.cli.framework import startup
from relay.errors import Refusal


def party() -> NoReturn:
    _run(_party, sys.argv[1:])


def party_tui() -> NoReturn:
    argv = sys.argv[1:]
    if "--serve" in _options(argv):
        argv.remove("--serve")
        _run(_party, ["serve", *argv])
    _run(_screen, argv)


def _party(argv: list[str]) -> int | None:
    from party_tui.cli.framework import parsing

    command, args = parsing.parse(argv)
    gc.freeze()
    gc.enable()
    try:
        return command.handler(args)
    except Refusal as refusal:
        from party_tui.cli.framework import advice

        if outdated := advice.of_outdated_local_relay(refusal, args):
            raise outdated from None
        step = None if advice.is_dead_end(refusal) else refusal.next
        refusal.next = advice.in_context(step, args)
        raise


def _screen(argv: list[str]) -> int:
    from party_tui.cli.framework import parsing

    args = parsing.screen_parser().parse_args(argv)
    from party_tui.screen.launch import run

    return run(args.as_name, args.channel or None, args.read_only, args.demo)


def _options(argv: list[str]) -> list[str]:
    return argv[: argv.index("--")] if "--" in argv else argv


def _run(program: Callable[[list[str]], int | None], argv: list[str]) -> NoReturn:
    # Importing makes many objects and no garbage. Each program freezes them when it has started.
    gc.disable()
    try:
        try:
            startup.import_libraries()
            if isinstance(sys.stdout, TextIOWrapper):
                sys.stdout.reconfigure(encoding="utf-8", errors="replace")
            status = program(argv) or 0
        finally:
            sys.stdout.flush()
    except KeyboardInterrupt:
        status = 130
    except Exception as error:
        from party_tui.cli.framework import output

        if isinstance(error, BrokenPipeError):
            os._exit(output.BROKEN_PIPE)
        if os.environ.get("PARTY_DEBUG"):
            raise
        refusal = _as_refusal(error)
        output.complain(refusal, json="--json" in _options(argv))
        status = refusal.exit_status
        # What could not be written would fail once more as the interpreter exits.
        sys.stdout = None
    sys.exit(status)


def _as_refusal(error: Exception) -> Refusal:
    if isinstance(error, Refusal):
        return error
    if isinstance(error, OSError):
        return Refusal("system", f"The system refused: {error}. Fix that, and try again.")
    return Refusal(
        "internal",
        f"This is a bug in party-tui ({type(error).__name__}: {error}). "
        "Run it again with PARTY_DEBUG=1, and report the traceback.",
    )
