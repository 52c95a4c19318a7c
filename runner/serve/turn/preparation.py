"""All that a turn needs before it starts: its session, folder, lock, files and prompt."""

from __future__ import annotations

import asyncio
import os
import shutil
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec
from msgspec.structs import replace

from relay.errors import Refusal
from relay.proofs.keys import Keys
from relay.protocol.events import Job
from relay.protocol.model import OPEN_STATES, Answer, Message
from relay.protocol.work import Why
from relay.transport import transfer
from runner.harness.base import Failed, Interruption, Outcome, Refused, SpoiledSession, Tier, Turn
from runner.job import JobFile
from runner.serve import workspace
from runner.serve.agent import Agent
from runner.serve.state import exposure
from runner.serve.state.sessions import ClaimedSession, Memory, cannot_continue
from runner.serve.turn import files, given_changes, prompt
from runner.serve.turn.approvals import allowed_calls

if TYPE_CHECKING:
    from runner.worktrees.pool import Worktrees

LOST_SESSION = "Its earlier session was gone or spoiled, so it began a new one from this thread."
OWN_MODEL = "To go back to its own model, it began a new session from this thread."
AFTER_UPGRADE = "It was begun before an upgrade. What it had edited by then is not in its change."
OLDER_THREAD = "This thread was begun before an upgrade. What was edited by then is in no change."
AFTER_ERASURE = "A message here was erased, so it began a new session from this thread."


class Preparation:
    """Nothing done here counts as having started. `cleanup` undoes it, but for the session."""

    def __init__(self, agent: Agent, job: Job, tier: Tier, cleanup: ExitStack) -> None:
        self._agent = agent
        self._job = job
        self._worktrees = agent.worktrees_for(job)
        self._cleanup = cleanup
        worker = job.worker if agent.settings.workers else None
        self._scene = prompt.Scene(job=job, tier=tier, worker=worker)
        self.folder = agent.settings.workspace
        self.worktree: Path | None = None
        self.after_upgrade = False
        self._files: Path | None = None
        self._locks: list[int] = []
        self._notes: list[str] = []
        self._quoted: list[int] = []
        self._fetched: files.Files = {}
        self.session: ClaimedSession | None = None

    async def acquire(self, report: Callable[[str], None]) -> None:
        agent, job, scene = self._agent, self._job, self._scene
        if agent.harness.spec.sessions:
            begun = (
                agent.sessions.setting_before_keys(job) if job.continued or job.turn > 1 else None
            )
            is_older = bool(begun) or agent.sessions.predates_changes(job)
            if is_older and scene.tier != "read-only":
                self._notes.append(AFTER_UPGRADE if begun else OLDER_THREAD)
            self.after_upgrade = is_older or agent.sessions.was_upgraded(job)
            # Its request has no proof, so it no longer counts as the owner's own. But it needs
            # its session, which has only ever run on the relay's word.
            keeps_session = job.continued and begun == self._setting(own=True)
            self.session = await agent.sessions.take(
                job,
                self._setting(own=job.own or keeps_session),
                report,
                self._is_open,
                take_over=not self._worktrees,  # with a session comes its worktree
            )
            memory = self.session.memory
            if self.after_upgrade:
                memory.older_thread = job.request.thread
            if memory.opened and memory.cli_id:  # a kept process would not know what they said
                await agent.harness.release(memory.cli_id)
            memory.opened = False
            scene.steers = self._earlier_steers(memory)
            if not job.continued:
                if memory.may_hold_erased(job):  # the model could say it again
                    self._notes.append(AFTER_ERASURE)
                    memory.start_afresh()
                memory.last_erasure = max(memory.last_erasure, job.last_erasure)
                if agent.harness.spec.keeps_model:
                    self._leave_unset_model(memory)
        elif job.continued:
            raise cannot_continue()
        await self._fetch_files(report)
        if self._worktrees and (branch := self._branch(self._worktrees)):
            opened = await asyncio.to_thread(self._worktrees.open, branch)
            self.folder, self.worktree = opened.folder, opened.worktree.path
            scene.branch = opened.branch
            self._notes += opened.notes
        if scene.tier != "read-only" or allowed_calls(job):
            await self.lock(report)

    async def lock(self, report: Callable[[str], None]) -> None:
        """A read-only turn needs this too once its owner allows a call, which may write."""
        if not self._locks:
            self._locks = await workspace.lock(
                self.worktree or self.folder,
                self._cleanup,
                lambda: report("waiting for the workspace"),
                nested=not self._scene.branch,
            )

    def prolong_lock(self) -> None:
        """A killed runner's turn takes a moment to end, and may write until it has."""
        self._agent.instance.prolong(self._locks, self._cleanup)

    @property
    def hand_off_socket(self) -> str:
        return str(self._private("so-far"))

    def turn(self, token: str, keys: Keys) -> Turn:
        request, tier = self._job.request, self._scene.tier
        job_file = JobFile(
            self._agent.url(),
            token,
            request.channel,
            request.seq,
            str(self.folder),
            tier,
            keys.encode(),
            self.hand_off_socket,
        )
        turn = Turn(
            prompt=prompt.write(self._scene),
            workspace=self.folder,
            tier=tier,
            credentials=msgspec.json.encode(job_file),
            from_owner=self._job.own,
            attachments=self._files,
        )
        return self._for_model(turn, self.session) if self.session else self._for_command(turn)

    def note_start(self) -> None:
        if self.session:
            memory = self.session.memory
            memory.cut_off, memory.offered = True, sorted({*memory.offered, *self._quoted})
            memory.runner = self._agent.harness.spec.name
            memory.workspace = os.fsencode(self._agent.settings.workspace)
            exposure.note_prompt(memory, self._job, self._quoted)
            with suppress(Refusal):
                self._agent.sessions.save(self.session)

    def note_tool(self, tool: str) -> None:
        if self.session:
            exposure.note_tool(self.session.memory, self._job, tool)

    def note_steer(self, steer: Message) -> None:
        """So that no later prompt gives it again."""
        if self.session:
            self.session.memory.note_shown([steer.seq])
            exposure.note_authors(self.session.memory, self._job, [steer.sender])
            with suppress(Refusal):
                self._agent.sessions.save(self.session)

    def conclude(self, outcome: Outcome) -> list[str]:
        """Remember what the session now knows. Returns the notes to go under an answer."""
        if not (session := self.session):
            return self._notes
        memory, job = session.memory, self._job
        if outcome.lost_session:
            self._notes.append(LOST_SESSION)
            memory.start_afresh()
            self._quoted = prompt.seqs_in(job, Memory())
            exposure.note_prompt(memory, job, self._quoted)
        memory.cli_id, memory.totals = outcome.session or memory.cli_id, outcome.totals
        memory.cut_off = isinstance(outcome.ending, Interruption | Failed)
        if isinstance(outcome.ending, Refused | SpoiledSession):
            memory.start_afresh()  # the provider would object to the same words again
        elif outcome.session and not isinstance(outcome.ending, Interruption):
            memory.briefing = prompt.briefing(self._scene)
            memory.note_shown([*memory.offered, *self._quoted])
            memory.offered = []
        if outcome.compacted and memory.briefing:
            memory.briefing = prompt.FORGOTTEN
        return self._notes

    def _earlier_steers(self, memory: Memory) -> list[int]:
        agent, job = self._agent, self._job
        replies = (one for one in job.thread if one.reply_to == job.request.seq)
        found = [one.seq for one in replies if agent.journal.took_steer(one)]
        if job.continued or job.retried:
            # One that a killed turn had just taken is only in the CLI's record of the session.
            for seq, session, mark in agent.journal.unsettled_offers_since(job.request):
                if session == memory.cli_id and agent.harness.has_heard(session, mark):
                    found.append(seq)
                    memory.note_shown([seq])
        return found

    def _leave_unset_model(self, memory: Memory) -> None:
        """Such a CLI need not say what its own model is, so it cannot be told to use that."""
        was_chosen, memory.chosen_model = memory.chosen_model, self._agent.profile.chooses_model
        if memory.cli_id and was_chosen and not memory.chosen_model:
            self._notes.append(OWN_MODEL)
            memory.start_afresh()

    async def _is_open(self, delivery: int, seq: int) -> bool:
        try:
            stories = await self._agent.client.call(Why(self._job.request.channel, seq))
        except Refusal:
            return True
        return any(one.id == delivery and one.state in OPEN_STATES for one in stories)

    def _setting(self, *, own: bool) -> str:
        agent, settings = self._agent, self._agent.settings
        # The owner's sessions hold private notes and tools' results: nobody else resumes one.
        whose = f"own:{settings.session}" if own else "shared"
        place = f"{str(settings.workspace)!a} {bool(self._worktrees)}"
        epoch = agent.client.welcome.epoch  # a session would remember what a restore has undone
        view = f"{self._scene.tier} {self._job.first_seq}"  # a guest may see less of the log
        return f"{settings.harness.runner} {view} {place} {whose} {epoch}"

    def _branch(self, worktrees: Worktrees) -> str | None:
        if not (session := self.session):
            return worktrees.branch_for(self._job)
        memory = session.memory
        if not (memory.cli_id or memory.worktree):  # a session cannot change its folder
            # Reading needs no copy of the repository, unless the thread has one.
            new = None if self._scene.tier == "read-only" else worktrees.branch_for(self._job)
            memory.worktree = self._agent.sessions.worktree_of(self._job) or new
        return memory.worktree

    async def _fetch_files(self, report: Callable[[str], None]) -> None:
        agent, job, session = self._agent, self._job, self.session
        # A worker needs the file that its front was sent, and a model those that it knows of.
        seen = session.memory.with_files if session else []
        with_thread = bool(session or job.callers)
        wanted = await files.wanted(agent.client, job, with_thread, seen)
        if not (wanted or job.changes):
            return
        report("fetching attachments")
        self._files = folder = self._private("files")
        if session:  # it remembers the paths
            self._files = folder = folder.with_name(f"{agent.journal.id}-{session.id}-files")
            session.memory.with_files = sorted(wanted)[-files.MESSAGES_REMEMBERED :]
        self._cleanup.callback(shutil.rmtree, folder, ignore_errors=True)
        self._fetched = await files.fetch(agent.client, job, wanted, folder)
        self._scene.files = [path for paths in self._fetched.values() for path in paths]
        self._scene.changes = await given_changes.fetch(agent.client, job, folder)

    def _for_model(self, turn: Turn, session: ClaimedSession) -> Turn:
        job, memory = self._job, session.memory
        turn = replace(turn, mixed=memory.mixed)
        if self._agent.harness.spec.images and job.request.seq not in memory.shown:
            turn = replace(turn, images=files.images_among(self._fetched.get(job.request.seq, [])))
        self._quoted = prompt.seqs_in(job, memory if memory.cli_id else Memory())
        if memory.cli_id:
            return replace(
                turn,
                prompt=prompt.write(self._scene, memory),
                fresh_prompt=turn.prompt,
                session=memory.cli_id,
                must_resume=job.continued,
                totals=memory.totals,
            )
        source = self._agent.settings.session if job.own else None
        return replace(turn, session=source, fork=bool(source))

    def _for_command(self, turn: Turn) -> Turn:
        job, scene, request = self._job, self._scene, self._job.request
        context = {
            "agent": job.agent,
            "owner": job.owner,
            "request": request,
            "thread": job.thread,
            "contract": job.contract,
            "recent": job.recent,
            "mail": job.mail,
            "charter": job.charter,
            "roster": job.roster,
            "answers": job.answers,
            "decisions": job.decisions,
            "attachments": list(map(str, scene.files)),
            "changes": list(map(str, scene.changes)),
            "worker": scene.worker,
            "branch": scene.branch,
            "prompt": turn.prompt,
        }
        path = self._private("context.json")
        self._cleanup.callback(_remove, path)
        path.write_bytes(msgspec.json.encode(context))
        env = {
            "PARTY_CHANNEL": request.channel,
            "PARTY_SEQ": str(request.seq),
            "PARTY_FROM": request.sender or "",
            "PARTY_TURN": str(job.turn),
            "PARTY_CONTEXT": str(path),
        }
        whole = replace(job, answers=list(map(self._uncut, job.answers)))
        return replace(turn, prompt=prompt.for_command(whole), env=env)

    def _uncut(self, answer: Answer) -> Answer:
        paths = self._fetched.get(answer.answer_seq or 0, ())
        parts = [path for path in paths if transfer.is_answer_part(path.name)]
        if not parts:
            return answer
        whole = b"".join(part.read_bytes() for part in parts)
        return replace(answer, answer=transfer.whole_answer(answer.answer or "", whole))

    def _private(self, name: str) -> Path:
        return self._agent.harness.folder / f"{self._job.delivery}-{self._job.fence}-{name}"


def _remove(path: Path) -> None:
    with suppress(OSError):
        os.unlink(path)
