"""Wakes an idle interactive Claude Code, and leaves a busy one alone.

Claude Code runs this in the background whenever a session falls idle. It waits on the relay, then
prints what came and exits with 2, which starts a turn. A turn that starts for any other reason ends
that waiter, as `session_files` describes: so a request is only ever taken while idle.
"""

from __future__ import annotations

import os
import signal
import sys
import time
from typing import BinaryIO

import msgspec

from relay.errors import Refusal
from runner.identity.home import Home, Login
from runner.job import in_job
from runner.live.session_files import FOLDER, Event, SessionFiles

WAKE = 2
# Each with its matcher. Compaction can come in mid-turn. idle_prompt comes a minute after a turn,
# and makes good a waiter that stood back for a prompt which was then withdrawn.
IDLE_EVENTS = {
    "SessionStart": "startup|resume|clear",
    "Stop": "",
    "StopFailure": "",
    "Notification": "idle_prompt",
}
# Some turns begin with no prompt event. These run us only while the session's flag file exists.
TOOL_EVENTS = ("PreToolUse", "PostToolUse")


def run(as_name: str | None) -> int:
    """Never 2 but to wake: an error that woke the model would do so again and again."""
    # `claude -p` waits for its hooks, and a served turn gets its work from its runner.
    headless = os.environ.get("CLAUDE_CODE_ENTRYPOINT", "").startswith("sdk")
    if in_job() or headless or os.environ.get("CLAUDE_CODE_SESSION_ATTENDED") == "0":
        return 0
    # Claude Code tells the user of a hook that a signal killed, as a failure.
    signal.signal(signal.SIGTERM, lambda *_: os._exit(0))
    try:
        event = msgspec.json.decode(sys.stdin.buffer.read(), type=Event)
        home = Home()
        session = SessionFiles(home.path / FOLDER, os.getppid())
        if event.hook_event_name not in IDLE_EVENTS:
            if not event.agent_id:
                session.end_waiter(event)
        elif waiting := session.become_waiter(event):
            with waiting:
                _wait(session, home.login(home.choose(as_name)), waiting)
            return WAKE
    except msgspec.DecodeError as error:
        print(f"party hook: expected a Claude Code hook's input ({error}).", file=sys.stderr)
        return 1
    except Refusal as refusal:
        from relay.advice.shell import SHELL

        print(f"party hook: {SHELL.explain(refusal)}", file=sys.stderr)
        return 1
    return 0


def _wait(session: SessionFiles, login: Login, waiting: BinaryIO) -> None:
    from relay.actions.waiting import wait
    from relay.protocol.mailbox import Wait
    from relay.transport.retry import backoff
    from runner.lifeline import exit_when_abandoned
    from runner.mcp import replies

    exit_when_abandoned(output=2)
    delays, text = backoff(), None
    while not text:
        with session.state() as state:
            repeated = bool(state.key)
            key = state.key = state.key or os.urandom(12).hex()
        try:
            with login.connect() as client:
                woken = client.run(wait(Wait(via="hook"), key, repeated=repeated))
                text = woken and replies.wakeup(woken, client.welcome.me.address)
        except Refusal as refusal:
            if not refusal.is_temporary:
                raise
            time.sleep(next(delays))
            continue
        if not text:
            with session.state() as state:
                state.key = ""
    with session.waking():
        print(f"\n{text}\nThen check your inbox.", file=sys.stderr)
        waiting.close()
