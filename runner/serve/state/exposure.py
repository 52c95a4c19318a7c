"""Whose text a session has read, besides its owner's: that is said before a person opens it."""

from collections.abc import Iterable

from relay.protocol.events import Job
from runner.serve.state.sessions import Memory

_MOST = 50


def note_prompt(memory: Memory, job: Job, quoted: Iterable[int]) -> None:
    seqs, messages = set(quoted), (job.request, *job.mail, *job.recent, *job.thread)
    authors = [one.sender for one in messages if one.seq in seqs]
    authors += (one.author or one.to for one in job.answers)
    authors += (one.address for one in job.origin)
    # The briefing has their roles, and a charter that any of them may have written.
    authors += (one.address for one in job.roster if one.role or job.charter.strip())
    note_authors(memory, job, authors)


def note_tool(memory: Memory, job: Job, tool: str) -> None:
    """The room's own tools can read anyone in the channel whom the turn trusts."""
    if tool.startswith("party"):
        note_authors(memory, job, (one.address for one in job.roster))


def note_authors(memory: Memory, job: Job, authors: Iterable[str | None]) -> None:
    account = next((one.account for one in job.roster if one.address == job.agent), None)
    own = {job.owner, job.agent, *(one.address for one in job.roster if one.account == account)}
    others = (one for one in authors if one and one not in own)
    memory.others = list(dict.fromkeys([*memory.others, *others]))[:_MOST]
