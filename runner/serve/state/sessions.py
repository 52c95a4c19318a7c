"""Which model session a turn goes on in, and one turn at a time in each."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass, field

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from relay import limits
from relay.errors import Refusal, next_step
from relay.protocol.events import Job
from relay.protocol.model import Message
from runner.harness.base import Usage
from runner.locks import Instance
from runner.serve.state.journal import Journal

SESSIONS_KEPT = 1000
THREADS_KEPT = 10_000
SEQS_KEPT = 500
TAKEN_OVER_WITHIN = limits.HOUR
WAITING = "waiting for its session"
OPENED = "waiting: its owner has the session open"


class Memory(Struct):
    """What is kept of a session between its turns."""

    cli_id: str | None = None  # what claude or codex calls it
    worktree: str | None = None
    totals: Usage = Usage()
    briefing: str = ""  # a digest of the introduction, roster and charter that it was shown
    shown: list[int] = []  # the seqs that it was shown or wrote, the latest last
    offered: list[int] = []  # those of prompts that it may or may not have taken in
    last_erasure: int = 0  # the highest of any job that it began
    cut_off: bool = False  # its last turn did not reach its end
    mixed: bool = False  # it has read a thread with a stranger's words in it
    with_files: list[int] = []  # the latest messages whose attachments it was given
    chosen_model: bool = False  # its last turn was given a model, not left to the CLI's own
    older_thread: int = 0  # a thread of its that release 0.1.0 worked in
    # For a person who takes it over.
    requests: list[int] = []  # the seqs of those that it had a turn for, the latest last
    runner: str = ""
    workspace: bytes = b""
    others: list[str] = []  # who else than the owner's side has written what it may have read
    opened: bool = False  # they have it, or have had it since its last turn

    @property
    def is_from_first_release(self) -> bool:
        """Every later one notes its `runner` at the start of a turn."""
        return bool(self.cli_id and not self.runner)

    def note_shown(self, seqs: Iterable[int]) -> None:
        self.shown = list(dict.fromkeys([*self.shown, *seqs]))[-SEQS_KEPT:]

    def may_hold_erased(self, job: Job) -> bool:
        quoted = set(job.erased).intersection(self.shown + self.offered)
        return bool(self.cli_id and (quoted or job.last_erasure > self.last_erasure))

    def start_afresh(self) -> None:
        """In the same folder, with nothing of what the model knew."""
        self.cli_id, self.totals, self.briefing = None, Usage(), ""
        self.shown, self.offered, self.cut_off = [], [], False
        self.with_files, self.others = [], []


@dataclass
class ClaimedSession:
    """A session while one turn has it."""

    id: int
    memory: Memory
    ending: bool = False  # its turn is over, and the relay is being told
    released: asyncio.Event = field(default_factory=asyncio.Event)


class Sessions:
    def __init__(self, journal: Journal, instance: Instance) -> None:
        self._journal = journal
        self._instance = instance
        self._taken: dict[int, ClaimedSession] = {}
        self.awaiting_people = 0  # turns whose session a person has open, perhaps for hours
        self.on_awaiting: Callable[[], object] = lambda: None

    async def take(
        self,
        job: Job,
        setting: str,
        on_wait: Callable[[str], object],
        is_open: Callable[[int, int], Awaitable[bool]],
        *,
        take_over: bool,
    ) -> ClaimedSession:
        """The thread's session, else with `take_over` its sender's last, else a new one.

        `is_open` says whether a delivery, with its request's seq, has not ended yet. Release it.
        """
        if job.new_session and job.turn == 1 and not self._begun_in(job):
            take_over = False
            self._journal.write(
                "DELETE FROM threads WHERE channel = ? AND thread = ? AND setting = ?",
                *(job.request.channel, job.request.thread, setting),
            )
        while True:
            found = self._of_thread(job, setting)
            if take_over and not found and (last := self._of_sender(job, setting)):
                # Parked work can end at the relay alone: by a worker's answer, or a cancel.
                for delivery, seq in self._work_on(last) if last not in self._taken else ():
                    if not await is_open(delivery, seq):
                        self.close_work(delivery)
                # An answer on its way decides whether anything stays parked on it.
                ending = last in self._taken and self._taken[last].ending
                found = last if ending or self._is_free(last) else None
            if found and found in self._taken:
                if not self._taken[found].ending:
                    on_wait(WAITING)
                await self._taken[found].released.wait()
            elif found and (other := self._user_of(found)):
                await self._outlive(other, found, on_wait)
                self.release_all_of(other)
            else:
                return self._claim(job, setting, found)

    async def _outlive(self, other: str, session: int, on_wait: Callable[[str], object]) -> None:
        if not self._memory_of(session).opened:
            await self._instance.outlive(other, lambda: on_wait(WAITING))
            return
        try:
            self._count_awaiting(+1)
            await self._instance.outlive(other, lambda: on_wait(OPENED))
        finally:
            self._count_awaiting(-1)

    def _count_awaiting(self, change: int) -> None:
        self.awaiting_people += change
        self.on_awaiting()

    def hold_for_person(self, request: Message) -> Memory | None:
        """Of its thread's sessions, the one that worked on it, until `release_all_of`."""
        with self._journal.writing(durable=False) as db:
            rows = db.execute(
                "SELECT id, instance, memory FROM threads JOIN sessions ON id = session "
                "WHERE channel = ? AND thread = ? ORDER BY used DESC",
                (request.channel, request.thread),
            )
            found = [(id, user, _decode(memory)) for id, user, memory in rows]
            if not found:
                return None
            worked = [one for one in found if request.seq in one[2].requests]
            given = [one for one in found if request.seq in one[2].shown + one[2].offered]
            session, user, memory = (worked or given or found)[0]
            if user and self._instance.is_alive(user):
                raise _in_use(request, by_person=memory.opened)
            # Their edits would pass for that turn's change, which its asker may read.
            for _, other, its in found if memory.worktree else ():
                is_turn_there = its.worktree == memory.worktree and not its.opened
                if other and is_turn_there and self._instance.is_alive(other):
                    raise _in_use(request, by_person=False)
            memory.opened = True
            memory.totals = replace(memory.totals, cost_usd=None)  # what they spend is no turn's
            db.execute(
                "UPDATE sessions SET instance = ?, memory = ?, used = ? WHERE id = ?",
                (self._instance.id, msgspec.json.encode(memory), time.time(), session),
            )
        return memory

    def setting_before_keys(self, job: Job) -> str | None:
        """That of the session in which release 0.1.0 began this delivery, if it did."""
        row = self._journal.db.execute(
            "SELECT setting, memory FROM open_work JOIN sessions ON id = session "
            "WHERE delivery = ?",
            [job.delivery],
        ).fetchone()
        return row[0] if row and _decode(row[1]).is_from_first_release else None

    def predates_changes(self, job: Job) -> bool:
        """Release 0.1.0, which recorded no changes, has worked in this thread."""
        return any(memory.is_from_first_release for memory in self._memories_of_thread(job))

    def was_upgraded(self, job: Job) -> bool:
        """An earlier turn found that the thread `predates_changes`."""
        thread = job.request.thread
        return any(memory.older_thread == thread for memory in self._memories_of_thread(job))

    def worktree_of(self, job: Job) -> str | None:
        """The thread's, at whichever tier it got one."""
        return next(filter(None, (one.worktree for one in self._memories_of_thread(job))), None)

    def _memories_of_thread(self, job: Job) -> list[Memory]:
        rows = self._journal.db.execute(
            "SELECT memory FROM threads JOIN sessions ON id = session "
            "WHERE channel = ? AND thread = ? ORDER BY used DESC",
            (job.request.channel, job.request.thread),
        )
        return [_decode(memory) for (memory,) in rows]

    def begin(self, session: ClaimedSession, job: Job) -> None:
        """From now on the delivery belongs to the session."""
        memory, seq = session.memory, job.request.seq
        memory.requests = list(dict.fromkeys([*memory.requests, seq]))[-SEQS_KEPT:]
        work = job.delivery, seq, session.id
        self._journal.write("REPLACE INTO open_work VALUES (?, ?, ?)", *work)

    def save(self, session: ClaimedSession, *, durable: bool = False) -> None:
        self._journal.write(
            "UPDATE sessions SET memory = ?, used = ? WHERE id = ?",
            *(msgspec.json.encode(session.memory), time.time(), session.id),
            durable=durable,
        )

    def close_work(self, delivery: int) -> None:
        self._journal.write("DELETE FROM open_work WHERE delivery = ?", delivery)

    def release(self, session: ClaimedSession) -> None:
        del self._taken[session.id]
        session.released.set()
        self._journal.write("UPDATE sessions SET instance = NULL WHERE id = ?", session.id)

    def release_all_of(self, instance: str) -> None:
        self._journal.write("UPDATE sessions SET instance = NULL WHERE instance = ?", instance)

    def _of_thread(self, job: Job, setting: str) -> int | None:
        session: int | None = self._journal.value(
            "SELECT session FROM threads WHERE channel = ? AND thread = ? AND setting = ?",
            *(job.request.channel, job.request.thread, setting),
        )
        return session

    def _of_sender(self, job: Job, setting: str) -> int | None:
        """Only for a thread that is new to this agent: another has a worktree of its own."""
        request, now = job.request, time.time()
        if job.mixed or not _is_senders_own(job):
            return None
        session: int | None = self._journal.value(
            "SELECT id FROM senders JOIN sessions ON id = session "
            "WHERE channel = ?1 AND sender = ?2 AND setting = ?3 AND used BETWEEN ?4 AND ?5 "
            "AND NOT EXISTS (SELECT 1 FROM threads WHERE channel = ?1 AND thread = ?6)",
            *(request.channel, request.sender, setting, now - TAKEN_OVER_WITHIN, now + 1),
            request.thread,
        )
        return session

    def _memory_of(self, session: int) -> Memory:
        return _decode(self._journal.value("SELECT memory FROM sessions WHERE id = ?", session))

    def _begun_in(self, job: Job) -> int | None:
        query = "SELECT session FROM open_work WHERE delivery = ?"
        session: int | None = self._journal.value(query, job.delivery)
        return session

    def _work_on(self, session: int) -> list[tuple[int, int]]:
        query = "SELECT delivery, seq FROM open_work WHERE session = ?"
        return self._journal.db.execute(query, [session]).fetchall()

    def _is_free(self, session: int) -> bool:
        return not (self._work_on(session) or session in self._taken or self._user_of(session))

    def _user_of(self, session: int) -> str | None:
        """Another process of this home that has a turn in it."""
        query = "SELECT instance FROM sessions WHERE id = ? AND instance != ?"
        other: str | None = self._journal.value(query, session, self._instance.id)
        return other

    def _claim(self, job: Job, setting: str, found: int | None) -> ClaimedSession:
        request = job.request
        memory = self._memory_of(found) if found else Memory()
        memory.mixed |= job.mixed
        if job.continued and not (memory.cli_id and self._begun_in(job) == found):
            raise cannot_continue()
        thread = (request.channel, request.thread, setting)
        with self._journal.writing(durable=False) as db:
            (session_id,) = db.execute(
                "INSERT INTO sessions VALUES (?, ?, ?, ?, ?) ON CONFLICT DO UPDATE "
                "SET used = excluded.used, instance = excluded.instance RETURNING id",
                (found, setting, msgspec.json.encode(memory), time.time(), self._instance.id),
            ).fetchone()
            db.execute("INSERT OR IGNORE INTO threads VALUES (?, ?, ?, ?)", (*thread, session_id))
            if memory.mixed:
                db.execute("DELETE FROM senders WHERE session = ?", [session_id])
            elif _is_senders_own(job):
                sender = (request.channel, request.sender or "", session_id)
                db.execute("REPLACE INTO senders VALUES (?, ?, ?)", sender)
            self._forget_oldest()
        session = ClaimedSession(session_id, memory)
        self._taken[session_id] = session
        return session

    def _forget_oldest(self) -> None:
        self._journal.db.execute(
            "DELETE FROM sessions WHERE id IN "
            "(SELECT id FROM sessions ORDER BY used DESC LIMIT -1 OFFSET ?) AND instance IS NULL",
            [SESSIONS_KEPT],
        )
        self._journal.db.execute(
            "DELETE FROM threads WHERE rowid <= (SELECT max(rowid) FROM threads) - ?",
            [THREADS_KEPT],
        )


def _is_senders_own(job: Job) -> bool:
    """Not a hand-off, nor a word in another's thread: that would mix two people's branches."""
    request = job.request
    return not job.callers and next(iter(job.thread), request).sender == request.sender


def _in_use(request: Message, *, by_person: bool) -> Refusal:
    if by_person:
        return Refusal("in_use", "That session is open already, in another terminal. Go on there.")
    return Refusal(
        "in_use",
        "A turn is running in that session or its worktree. Wait for it, steer it, or cancel it.",
        next_step("work", channel=request.channel),
    )


def cannot_continue() -> Refusal:
    return Refusal(
        "interrupted",
        "Its turn was cut off, and this runner has no session to continue it in. Check what it "
        "had done before you retry it.",
    )


def _decode(memory: bytes) -> Memory:
    return msgspec.json.decode(memory, type=Memory)
