"""What the hooks of one claude process share, in files that are named after its pid.

The hook that holds up a prompt is a line of shell. It appends the event to the prompts file, and
then rings a bell: a FIFO that the waiter listens to. The waiter opens the bell first, and then
looks at that file, as it does once more before it wakes claude. So whichever of the two comes
first, the waiter learns of the prompt. A bell that nobody hears does nothing, unlike a signal to
a pid that may have been reused.
"""

from __future__ import annotations

import fcntl
import os
import shlex
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

import msgspec

from runner import files

FOLDER = "sessions"  # in the party home
PROMPT_EVENT = "UserPromptSubmit"


def prompt_line(home: Path, python: str) -> str:
    """For sh. It runs the command `python` only until a hook has made this session's bell."""
    return "; ".join(
        [
            f"s={shlex.quote(str(home / FOLDER))}/$PPID",
            f'test -p "$s.bell" || {python}',
            # `read` would take a long prompt a byte at a time. -p: never a project's own `cut`.
            "event=$(LC_ALL=C command -p cut -b 1-16000)",
            # Up to the prompt's own text, which stays off the disk.
            r"""head=${event%%'"prompt":'*}""",
            r'printf "%s\n" "$head" >>"$s.prompts"',
            'echo >"$s.flag"',
            'echo 1<>"$s.bell"',  # opened for reading too, or it would wait for a listener
            "exit 0",  # 2 would refuse the prompt
        ]
    )


def tool_line(home: Path, python: str) -> str:
    """Most tool calls need not wait for Python to start."""
    return f"test ! -e {shlex.quote(str(home / FOLDER))}/$PPID.flag || {python}"


class Event(msgspec.Struct):
    hook_event_name: str = PROMPT_EVENT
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
    prompts_read: int = 0  # bytes of the prompts file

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


class SessionFiles:
    def __init__(self, folder: Path, pid: int) -> None:
        self._folder = folder
        self._state = folder / f"{pid}.json"
        self._waiting = folder / f"{pid}.waiter"  # locked by the waiter
        self._flag = folder / f"{pid}.flag"  # there while a tool call may be news
        self._prompts = folder / f"{pid}.prompts"
        self._bell = folder / f"{pid}.bell"
        self._last_word = threading.Lock()  # taken by the thread that decides how the waiter exits

    def end_waiter(self, event: Event) -> None:
        with self.state() as state:
            state.note_work(event)
            self._end_waiter(state)

    def become_waiter(self, event: Event) -> BinaryIO | None:
        """The lock of the session's one waiter, unless another has it or a turn has begun."""
        if event.hook_event_name == "SessionStart":
            self._sweep()
        with self.state() as state:
            if not state.waiter:
                self._end_waiter(state)  # one may still be on its way out
            waiting = files.open_private(self._waiting)
            if not state.note_rest(event) or not files.try_lock(waiting):
                waiting.close()
                return None
            state.waiter = os.getpid()
            bell = os.open(self._bell, os.O_RDWR)
        threading.Thread(target=self._leave_when_rung, args=[bell], daemon=True).start()
        with self.state():  # a prompt may have rung before the bell was open
            return waiting

    @contextmanager
    def waking(self) -> Iterator[None]:
        """Wake claude in here. A turn that begins now ends this process first, or comes after."""
        self._last_word.acquire()
        with self.state() as state:
            signal.signal(signal.SIGTERM, signal.SIG_IGN)
            state.key, state.waiter = "", 0
            yield

    @contextmanager
    def state(self) -> Iterator[State]:
        """Locked while in use, and then saved. It need not outlive the machine.

        A prompt that has come since the last look ends the waiter, even if that is this process.
        """
        with files.lock(self._state) as file:
            if not self._bell.is_fifo():
                self._bell.unlink(missing_ok=True)
                os.mkfifo(self._bell, 0o600)
            try:
                state = msgspec.json.decode(self._state.read_bytes(), type=State)
            except msgspec.DecodeError:
                state = State()
            if self._note_prompts(state):
                if state.waiter == os.getpid():
                    state.waiter = 0
                    self._save(state, file)
                    os._exit(0)
                self._end_waiter(state)
            yield state
            self._save(state, file)

    def _leave_when_rung(self, bell: int) -> None:
        os.read(bell, 1)
        with self._last_word, self.state():
            os._exit(0)  # also if the disk was too full to note the prompt

    def _end_waiter(self, state: State) -> None:
        with files.open_private(self._waiting) as waiting:
            if not files.try_lock(waiting):
                if state.waiter:  # or else it is leaving
                    with suppress(ProcessLookupError):
                        os.kill(state.waiter, signal.SIGTERM)
                fcntl.flock(waiting, fcntl.LOCK_EX)
        state.waiter = 0

    def _note_prompts(self, state: State) -> bool:
        """Whether there were any."""
        lines = self._unread(state)
        state.prompts_read += sum(map(len, lines))
        events = [event for event in map(_prompt, lines) if not event.agent_id]
        for event in events:
            state.note_work(event)
        return bool(events)

    def _unread(self, state: State) -> list[bytes]:
        with suppress(FileNotFoundError), self._prompts.open("rb") as file:
            file.seek(state.prompts_read)
            return [line for line in file if line.endswith(b"\n")]
        return []

    def _save(self, state: State, file: BinaryIO) -> None:
        file.truncate(0)
        file.write(msgspec.json.encode(state))
        file.flush()
        if not (wanted := state.waiter or state.typed_ahead):
            self._flag.unlink(missing_ok=True)
        if wanted or self._unread(state):  # that may have been the flag of a newer prompt
            self._flag.touch()

    def _sweep(self) -> None:
        for path in self._folder.glob("[1-9]*.*"):
            try:
                os.kill(int(path.stem), 0)
            except (OSError, ValueError):
                path.unlink(missing_ok=True)


def _prompt(head: bytes) -> Event:
    """From the start of its JSON."""
    try:
        return msgspec.json.decode(head.rstrip(b",} \n") + b"}", type=Event)
    except ValueError:
        return Event()
