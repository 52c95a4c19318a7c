"""Linked machines, and what each agent runs with."""

from __future__ import annotations

from relay.store.rows import Row


class MachineRow(Row, kw_only=True):
    """Its token is not in `tokens`, so that nothing can take it for its owner's."""

    table = "machines"
    owner: int
    name: str
    folded: str
    channel: int
    linked: float
    token: str | None  # its hash; none once it is revoked
    key: str = ""  # the id of the key that it last signed in with


class ProfileRow(Row, kw_only=True):
    """Its `id` is its agent's. All of it is in the words of the agent's runner."""

    table = "profiles"
    runner: str
    model: str
    effort: str
    machine: str
    folder: str
    branch: str
    settings: str  # as JSON
    worktree: bool = False
    read_only: bool = False
    workers: int = 0
