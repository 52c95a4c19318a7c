"""A turn's change, from the snapshot before it to the relay. It never costs the answer.

All of it is kept in a folder that is named after the turn's entry in the journal, so whoever
settles that entry after a crash goes on from where it stood.
"""

import asyncio
import hmac
import os
import shutil
from contextlib import closing, suppress
from pathlib import Path

import msgspec
from msgspec import Struct

from relay.errors import Refusal
from relay.proofs.keys import derive
from relay.protocol.changes import FINGERPRINTS, Captured, ListChanges
from relay.protocol.events import Job
from relay.protocol.serving import Finish, KeepChange
from relay.text import encodable, one_line
from runner import files, repository
from runner.serve.agent import Agent
from runner.serve.log import log

VERSION = 1
UNLINKED = "Its change can be read only on its machine, which does not have its owner's key."
_TERMS, _CHANGE, _SNAPSHOT = "terms.json", "change.patch", "snapshot"
# While a turn runs, the time of its terms is renewed, which tells the next runner when it died.
_ALIVE_EVERY = 5
_OVER_WITHIN = 15  # seconds of that time, with those that its processes take to end
# As claude names them. Any other may write.
_READING_TOOLS = ("Read", "Grep", "Glob", "ToolSearch", "WebSearch", "WebFetch", "TodoWrite")


def may_write(tool: str) -> bool:
    return tool not in _READING_TOOLS and not tool.startswith("party__")


class Terms(Struct):
    version: int
    own: bool
    sealed: bool
    worktree: bytes
    branch: str | None = None
    trouble: str = ""
    after_upgrade: bool = False


class Recording:
    def __init__(self, agent: Agent, entry: int) -> None:
        self._agent = agent
        self._folder = os.path.join(agent.journal.folder, "changes", str(entry))
        self._beginning: asyncio.Future[None] | None = None
        self._server: asyncio.Server | None = None
        self._socket = ""
        self._comparing = asyncio.Lock()
        self._timer: asyncio.TimerHandle | None = None

    async def begin(
        self, job: Job, folder: Path, worktree: Path | None, *, after_upgrade: bool = False
    ) -> None:
        """Once the turn is the only writer in `folder`, and before it can write."""
        if not self._beginning and repository.top_of(folder):
            # Anywhere but in a worktree, it could catch the owner's own edits.
            sealed = not (worktree and job.for_another)
            terms = Terms(VERSION, job.own, sealed, os.fsencode(worktree or ""))
            terms.after_upgrade = after_upgrade
            begin = asyncio.to_thread(self._begin, terms, worktree or folder)
            self._beginning = asyncio.ensure_future(begin)
            self._timer = asyncio.get_running_loop().call_later(_ALIVE_EVERY, self._note_alive)
        if self._beginning:
            await asyncio.shield(self._beginning)

    def _note_alive(self) -> None:
        with suppress(OSError):
            os.utime(os.path.join(self._folder, _TERMS))
            self._timer = asyncio.get_running_loop().call_later(_ALIVE_EVERY, self._note_alive)

    async def offer_so_far(self, job: Job, socket: str) -> None:
        """Whoever connects is hung up on once the relay has the change so far."""

        async def attend(_: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
            with closing(writer):
                try:
                    await self._keep_so_far(job)
                except Exception as error:
                    subject = self._agent.about(job.request.channel, job.request.seq)
                    log(subject, f"hands off without its change: {error!r}")

        if self._beginning and not self._socket:
            self._socket = socket
            with suppress(OSError):
                self._server = await asyncio.start_unix_server(attend, socket)

    async def _keep_so_far(self, job: Job) -> None:
        async with self._comparing:
            if not (self._server and (terms := self._terms())):
                return
            data = await asyncio.to_thread(self._compare, terms)
        keep = KeepChange(job.delivery, job.fence)
        if data:
            await self._upload(keep, data, terms, job.request.channel, job.request.seq)
        if self._server:
            await self._agent.client.call(keep)

    async def end(self, *, only_read: bool) -> None:
        """Once the turn's processes have ended, and while it still has the folder.

        If it has `only_read`, whatever differs in its owner's folder is someone else's work.
        """
        if self._server:
            self._server.close()
            self._server = None
            with suppress(OSError):
                os.unlink(self._socket)
        if self._beginning:
            await self._beginning
            async with self._comparing:
                if only_read and (terms := self._terms()) and not terms.worktree:
                    await asyncio.to_thread(self.discard)
                else:
                    await asyncio.to_thread(self._end)
        if self._timer:
            self._timer.cancel()

    async def recover(self) -> None:
        """End it for a runner that died."""
        with suppress(FileNotFoundError):
            alive = os.path.getmtime(os.path.join(self._folder, _TERMS))
            await asyncio.to_thread(self._end, alive + _OVER_WITHIN)

    async def add_to(self, finish: Finish, channel: str, seq: int) -> Finish:
        """Uploads it. Only trouble that would hold up the answer as well is raised."""
        if not (terms := self._terms()):
            return finish
        finish, gate = msgspec.structs.replace(finish, branch=terms.branch), self._agent.gate
        patch = Path(self._folder, _CHANGE)
        try:
            if patch.exists():
                data = await asyncio.to_thread(patch.read_bytes)
                await self._upload(finish, data, terms, channel, seq)
        except Refusal as refusal:
            if refusal.code in ("unreachable", "rate_limited", "closed", "not_signed_in"):
                raise
            terms.trouble = refusal.message
        except Exception as error:
            terms.trouble = repr(error)
        if terms.trouble:
            log(self._agent.about(channel, seq), f"its change could not be kept: {terms.trouble}")
            # The cause may name the owner's files.
            what = "Its change" if patch.exists() else "Any change that it made"
            lost = f"{what} could not be kept, and lies only on its machine."
            finish.note = f"{lost} {finish.note}".strip()[:500]
        elif finish.change and terms.sealed and not (gate.is_linked or gate.checker.trusting):
            finish.note = f"{UNLINKED} {finish.note}".strip()[:500]
        return finish

    def discard(self) -> None:
        if os.path.isdir(self._folder):
            shutil.rmtree(self._folder, ignore_errors=True)

    def _begin(self, terms: Terms, watched: Path) -> None:
        try:
            from runner.changes.snapshot import Snapshot

            self._write(_TERMS, msgspec.json.encode(terms))
            Snapshot.take(watched, Path(self._folder, _SNAPSHOT))
        except Exception as error:
            self._give_up(terms, error)

    def _end(self, until: float | None = None) -> None:
        if not (terms := self._terms()) or os.path.exists(os.path.join(self._folder, _CHANGE)):
            return
        try:
            from runner.changes.snapshot import Snapshot
            from runner.worktrees.worktree import Worktree

            if terms.worktree:
                with suppress(Refusal):  # the turn may have left it on no commit
                    branch = Worktree(Path(os.fsdecode(terms.worktree))).remember()
                    terms.branch = branch and one_line(encodable(branch), 200)
                    self._write(_TERMS, msgspec.json.encode(terms))
            if data := self._compare(terms, None if terms.worktree else until):
                self._write(_CHANGE, data)
            if snapshot := Snapshot.load(Path(self._folder, _SNAPSHOT)):
                snapshot.discard()
        except Exception as error:
            self._give_up(terms, error)

    def _compare(self, terms: Terms, until: float | None = None) -> bytes:
        from runner.changes.snapshot import Snapshot

        snapshot = Snapshot.load(Path(self._folder, _SNAPSHOT))
        if not (change := snapshot.change(until) if snapshot else None):
            return b""
        change.origin.in_place = not terms.worktree
        change.origin.after_upgrade = terms.after_upgrade
        if not terms.sealed:
            return change.for_others().encode()
        return (change if terms.own else change.without_drafts()).encode()

    def _give_up(self, terms: Terms, error: Exception) -> None:
        terms.trouble = one_line(error.message if isinstance(error, Refusal) else repr(error), 400)
        shutil.rmtree(Path(self._folder, _SNAPSHOT), ignore_errors=True)
        with suppress(Refusal, OSError):
            self._write(_TERMS, msgspec.json.encode(terms))

    async def _upload(
        self, op: Finish | KeepChange, data: bytes, terms: Terms, channel: str, seq: int
    ) -> None:
        from relay.transport import transfer

        op.change, box = await asyncio.to_thread(self._pack, op, data, terms, channel, seq)
        if op.fence > 1:
            op.change.overall = await self._overall(op, data, channel, seq)
        op.change.upload = await self._agent.client.run(transfer.upload("change", box))

    async def _overall(
        self, op: Finish | KeepChange, data: bytes, channel: str, seq: int
    ) -> tuple[int, int, int] | None:
        """With its delivery's earlier turns. The relay cannot read them, so it could only add."""
        from relay.actions import changes
        from runner.changes import change

        client, patches = self._agent.client, []
        try:
            for one in await client.call(ListChanges(channel, seq)):
                if one.delivery == op.delivery and one.fence != op.fence:
                    patches.append((await client.run(changes.download(client.keys, one))).data)
            read = map(change.decode, [*patches, data])
            whole = await asyncio.to_thread(lambda: change.joined(list(read))) if patches else None
        except Refusal as refusal:
            if refusal.code == "unreachable":
                raise
            return None
        return None if whole is None else change.count([whole])

    def _pack(
        self, op: Finish | KeepChange, data: bytes, terms: Terms, channel: str, seq: int
    ) -> tuple[Captured, bytes]:
        from relay.actions import changes
        from relay.proofs import sealing
        from runner.changes import change

        keys, gate = self._agent.client.keys, self._agent.gate
        assert keys, "a runner always has keys"
        read, box = change.decode(data), changes.pack(data)
        if terms.sealed and gate.checker.trusting and not gate.is_linked:
            box = sealing.plain_change(box)
        elif terms.sealed:
            place = changes.context(channel, seq, op.delivery, op.fence)
            box = sealing.seal_change(keys, box, place, own=terms.own)
        # Keyed, or the relay could try names until one fits.
        key = derive(keys.shared, f"paths:{op.delivery}")
        digests = (hmac.digest(key, path, "sha256") for path in sorted(read.paths)[:FINGERPRINTS])
        marks = sorted(int.from_bytes(digest[:4]) for digest in digests)
        return Captured(*change.count([read]), None, terms.sealed, marks), box

    def _terms(self) -> Terms | None:
        try:
            with open(os.path.join(self._folder, _TERMS), "rb") as file:
                terms = msgspec.json.decode(file.read(), type=Terms)
        except (OSError, ValueError):
            return None
        return terms if terms.version <= VERSION else None

    def _write(self, name: str, data: bytes) -> None:
        os.makedirs(os.path.dirname(self._folder), 0o700, exist_ok=True)
        files.replace(Path(self._folder, name), data)
