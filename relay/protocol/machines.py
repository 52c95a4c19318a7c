"""Linked machines, what each agent runs with, and an agent's settings."""

from __future__ import annotations

from typing import Annotated, Literal

from msgspec import Meta, Struct

from relay.protocol.frames import Line, Name, Op, Secret, Write
from relay.protocol.model import Member

Setting = Literal["model", "effort"]
DEFAULT = "default"  # as a setting's value, leaves it to the runner and its CLI


class Machine(Struct):
    """`key` is the id of the owner key that its own was derived from. It made the `agents`."""

    name: str
    channel: str
    linked: str
    key: str
    agents: list[str]


class ListMachines(Op[list[Machine]]):
    """The machines that you have linked."""


class RevokeMachine(Write[Machine]):
    """End a machine's link, and every token that it made. Its agents stay members."""

    name: Name


class EnrolAgent(Write[Member]):
    """All that a machine may do: make an agent of its owner's, with this token.

    It joins the channel that the machine was invited to. An agent that this machine made before
    just gets the token, and any other name that is in use is refused. `member` is the id of such
    an agent, which is then found whatever it has been renamed to.
    """

    name: Name
    token: Secret
    role: Line = ""
    member: int = 0


class Describe(Op[None]):
    """Say what the calling agent runs with and where, for its presence.

    `settings` has those that it takes, each with its values, or none if it takes any.
    `in_place` is true if it edits that folder itself, and not worktrees of it.
    `worktree` is true if each thread gets a worktree, and `read_only` if it was told never to
    write. `workers` is how many turns its worker takes at once.
    """

    runner: Name
    model: Name = ""
    effort: Name = ""
    machine: Name = ""
    folder: Line = ""
    branch: Line = ""
    settings: dict[Setting, Annotated[list[Name], Meta(max_length=20)]] = {}
    in_place: bool = False
    worktree: bool = False
    read_only: bool = False
    workers: Annotated[int, Meta(ge=0, le=64)] = 0


class SetSetting(Write[None]):
    """Set your agent's model or effort from its next turn, or with `default` unset it.

    It takes a proof. The agent's presence shows the value once its runner has checked that.
    """

    agent: Name
    setting: Setting
    value: Name
