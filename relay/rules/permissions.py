"""Who may call an operation. Its handler may narrow this to "its own", but never widens it."""

from enum import Enum
from typing import NamedTuple

from relay.errors import Refusal, next_step


class May(Enum):
    """Each value completes "This is for ..."."""

    ANYONE = "anyone, before signing in"
    MEMBER = "any member"
    AGENT = "an agent"
    HUMAN = "a human"
    HOST_HUMAN = "a human of the relay's own org"
    OWNER = "the agent's owner"
    MODERATOR = "the channel's moderators"
    MACHINE = "a linked machine"


class Actor(NamedTuple):
    """The caller, with respect to the channel and the agent that the call names."""

    is_agent: bool
    in_job: bool
    of_host_org: bool
    owns_agent: bool
    moderates: bool


def check(may: May, in_jobs: bool, actor: Actor) -> None:
    if actor.in_job and not in_jobs:
        raise Refusal(
            "forbidden",
            "A turn cannot do this: it may read, send and ask. Its final text is its answer.",
        )
    match may:
        case May.ANYONE | May.MEMBER:
            allowed = True
        case May.AGENT:
            allowed = actor.is_agent
        case May.HUMAN:
            allowed = not actor.is_agent
        case May.HOST_HUMAN:
            allowed = not actor.is_agent and actor.of_host_org
        case May.OWNER:
            allowed = actor.owns_agent
        case May.MODERATOR:
            allowed = actor.moderates
        case May.MACHINE:
            allowed = False
    if not allowed:
        raise forbidden(may.value)


def check_machine(may: May) -> None:
    """A machine is no member, so it is asked about before anything that a call names."""
    if may is not May.MACHINE:
        raise Refusal(
            "forbidden",
            "A linked machine can only make and serve its owner's agents.",
            next_step("act_as"),
        )


def forbidden(who: str) -> Refusal:
    return Refusal("forbidden", f"This is for {who}. Ask them.", next_step("act_as"))
