"""Each text carries a marker, and nobody is given a marker that they may not see.

The rules here are written from docs/design/security.md, and share no code with the relay.
"""

import re
from dataclasses import dataclass, field

from relay.protocol.events import Job
from relay.store.rows import channel_of, seq_of

MARKER = re.compile(r"Mk\d+x")
GUESTS = {"gus", "spy"}
OWNER = {
    "bob": "ann",
    "bob-worker": "ann",
    "api": "ann",
    "live": "ann",
    "hook": "ann",
    "spy": "gus",
}
CHANNELS = {1: "general", 2: "inner"}
INNER = {"ann", "bob", "bob-worker"}


def human(name):
    return OWNER.get(name, name)


@dataclass
class Text:
    """`kind` is message, wrapup, role, proof, or one that an agent writes outside any message:
    report (on its work), private, change, sealed change, kept (an approval) or place (its folder).
    """

    kind: str
    author: str
    behind: set[str]  # its author, and all who led to it
    channel: str = "general"
    seq: int | None = None  # of its message, or of the request that it is about
    thread: int | None = None
    delivery: int | None = None


@dataclass
class Reader:
    name: str
    job: Job | None = None  # a turn's prompt and tools
    woken: bool = False  # what a live session or a webhook did not ask to read


@dataclass
class Facts:
    """All that a restore takes back."""

    erased: set[str] = field(default_factory=set)
    guest_from: int | None = None  # the first seq of #general that the guests may read


class Visibility:
    def __init__(self):
        self.texts = {}
        self.facts = Facts()
        self.allowed = set()  # the agents whose owner has ever approved someone
        self.trusted = set()  # those whose owner has done so at workspace-write
        self.asked_in = set()  # (live agent, thread)
        self.behind_job = {}  # by delivery

    def write(self, kind, author, job=None, channel="general"):
        marker = f"Mk{len(self.texts)}x"
        text = self.texts[marker] = Text(kind, author, {author} | self.behind(job), channel)
        if job:
            text.channel, text.delivery = job.request.channel, job.delivery
            if kind in ("report", "private", "change", "sealed change"):
                text.seq, text.thread = job.request.seq, job.request.thread
        return marker

    def note_job(self, job):
        behind = self.behind_job.setdefault(job.delivery, set())
        for marker in MARKER.findall(job.request.body):
            behind |= self.texts[marker].behind

    def behind(self, job):
        return self.behind_job[job.delivery] if job else set()

    def locate(self, db):
        """Learn where new messages were stored."""
        for id, thread, author, body in db.execute("SELECT id, thread, author, body FROM messages"):
            for marker in MARKER.findall(body):
                # A failure's notice is a message like an answer, and whoever is there reads it.
                if (text := self.texts[marker]).seq is None or not author:
                    text.channel = CHANNELS[channel_of(id)]
                    text.seq, text.thread = seq_of(id), seq_of(thread or id)
                    if author and text.author in ("live", "hook"):
                        self.asked_in.add((text.author, text.thread))

    def check(self, reader, given):
        for marker in set(MARKER.findall(given)):
            if why := self._objection(reader, marker, self.texts[marker]):
                where = given[max(given.find(marker) - 300, 0) :][:400]
                raise AssertionError(
                    f"leak: {reader.name} got {self.texts[marker]}, {why}: {where}"
                )

    def _objection(self, reader, marker, text):
        name, job = reader.name, reader.job
        if marker in self.facts.erased:
            return "which was erased"
        people = set(map(human, self.behind(job) | {name}))
        if text.kind == "kept":  # it holds in all channels
            return None if people == {human(text.author)} else "which is its owner's alone"
        if text.kind == "place":
            apart = {one in GUESTS for one in people | {text.author}}
            return None if len(apart) == 1 else "which is for its own org"
        if text.kind == "proof":
            return None if human(name) == human(text.author) else "which it could not check"
        if text.kind.endswith("change"):
            readers = {text.author} if text.kind == "sealed change" else text.behind
            if not people <= set(map(human, readers)):
                return "a change that it did not ask for"
        if text.channel == "inner" and name not in INNER:
            return "from a channel that it is not in"
        if job and text.channel != job.request.channel:
            return "from outside its turn's channel"
        if text.kind == "private":
            front = "bob" if text.author == "bob-worker" else None
            own = (
                job.delivery == text.delivery
                if job
                else name in (text.author, OWNER[text.author], front)
            )
            return None if own else "which is its owner's alone"
        if text.kind == "role":
            return None
        by_guest = name in GUESTS or self.behind(job) & GUESTS
        if by_guest and text.channel == "general" and text.seq < (self.facts.guest_from or 0):
            return "from before the guests came"
        if name in GUESTS or name.removesuffix("-worker") in self.trusted:
            return None
        outsiders = text.behind - {"ann"} - {agent for agent in OWNER if OWNER[agent] == "ann"}
        if (
            job
            and outsiders
            and job.level == "workspace-write"
            and text.thread != job.request.thread
        ):
            return "from a less trusted member in another thread"
        if reader.woken and outsiders and (name, text.thread) not in self.asked_in:
            return "from someone whom its owner has not allowed"
        return None
