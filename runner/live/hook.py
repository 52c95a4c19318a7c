"""Wakes an idle interactive Claude Code, and leaves a busy one alone.

Claude Code runs this in the background whenever a session falls idle. It waits on the relay, then
prints what came and exits with 2, which starts a turn. When a turn starts for any other reason it
runs again, in the foreground, and ends that waiter: so a request is only ever taken while idle.
"""

from __future__ import annotations

import fcntl
import os
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

import msgspec

from relay.errors import Refusal
from runner import files
from runner.identity.home import Home, Login
from runner.job import in_job

WAKE = 2
FOLDER = "sessions"  # in the party home
# Each with its matcher. Compaction can come in mid-turn. idle_prompt comes a minute after a turn,
# and makes good a waiter that stood back for a prompt which was then withdrawn.
IDLE_EVENTS = {
    "SessionStart": "startup|resume|clear",
    "Stop": "",
    "StopFailure": "",
    "Notification": "idle_prompt",
}
PROMPT_EVENT = "UserPromptSubmit"
# Some turns begin with no prompt event. These run us only while the session's flag file exists.
TOOL_EVENTS = ("PreToolUse", "PostToolUse")


class Event(msgspec.Struct):
    hook_event_name: str
    session_id: str = ""
    prompt_id: str = ""
    agent_id: str = ""  # a subagent's, which may work while the session is idle


class State(msgspec.Struct):
    """What the hooks of one claude process share.

    A prompt typed in mid-turn is announced at once, under that turn's id. It joins the turn at
    the next tool call or, if there is none, gets a turn of its own that nothing announces.
    """

    key: str = ""  # of a wait whose reply was never shown; repeating it gets that reply
    waiter: int = 0
    session: str = ""
    turn: str = ""
    turn_before: str = ""
    typed_ahead: bool = False
    unannounced: bool = False

    def note_work(self, event: Event) -> None:
        joins = self.unannounced or (event.prompt_id and event.prompt_id == self.turn)
        self.typed_ahead = event.hook_event_name == PROMPT_EVENT and bool(joins)
        self.session, self.unannounced = event.session_id, False
        if event.prompt_id != self.turn:
            self.turn_before, self.turn = self.turn, event.prompt_id

    def note_rest(self, event: Event) -> bool:
        """False if the next turn is due, or began while this process was starting."""
        stopped = event.hook_event_name.startswith("Stop")
        if stopped and event.prompt_id and event.prompt_id == self.turn_before:
            return False
        if event.hook_event_name == "SessionStart" and event.session_id == self.session:
            return False
        due = stopped and self.typed_ahead and event.prompt_id == self.turn
        self.unannounced = due
        self.typed_ahead = False
        return not due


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


class SessionFiles:
    """One claude process's state, and the lock of its waiter."""

    def __init__(self, folder: Path, pid: int) -> None:
        self._folder = folder
        self._state = folder / f"{pid}.json"
        self._waiting = folder / f"{pid}.waiter"
        self._flag = folder / f"{pid}.flag"

    def end_waiter(self, event: Event) -> None:
        with self.state() as state, files.open_private(self._waiting) as waiting:
            state.note_work(event)
            if not files.try_lock(waiting):
                with suppress(ProcessLookupError):
                    os.kill(state.waiter, signal.SIGTERM)
                fcntl.flock(waiting, fcntl.LOCK_EX)
            state.waiter = 0

    def become_waiter(self, event: Event) -> BinaryIO | None:
        """The lock of the session's one waiter, unless another has it or a turn has begun."""
        if event.hook_event_name == "SessionStart":
            self._sweep()
        with self.state() as state:
            waiting = files.open_private(self._waiting)
            if not state.note_rest(event) or not files.try_lock(waiting):
                waiting.close()
                return None
            state.waiter = os.getpid()
            return waiting

    @contextmanager
    def state(self) -> Iterator[State]:
        """Locked while in use, and then saved. It need not outlive the machine."""
        with files.lock(self._state) as file:
            try:
                state = msgspec.json.decode(self._state.read_bytes(), type=State)
            except msgspec.DecodeError:
                state = State()
            yield state
            file.truncate(0)
            file.write(msgspec.json.encode(state))
            if state.waiter or state.typed_ahead:
                self._flag.touch()
            else:
                self._flag.unlink(missing_ok=True)

    def _sweep(self) -> None:
        for path in self._folder.glob("[1-9]*.*"):
            try:
                os.kill(int(path.stem), 0)
            except (OSError, ValueError):
                path.unlink(missing_ok=True)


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
    # Under the lock, so a turn that begins now either ends this process first or comes after.
    with session.state() as state:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        state.key, state.waiter = "", 0
        print(f"\n{text}\nThen check your inbox.", file=sys.stderr)
        waiting.close()
