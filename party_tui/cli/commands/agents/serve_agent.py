"""Which agent `party serve` serves, and its token.

This runs in a process of its own: the keyring's libraries would add a third to a runner's
memory, for as long as it lives.
"""

from __future__ import annotations

import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import Struct

from relay import names
from relay.errors import Refusal
from relay.protocol.channels import AddToChannel
from relay.protocol.chat import Who
from relay.protocol.frames import Problem
from relay.protocol.members import ListTokens
from relay.text import encodable, fold
from runner.identity import enrolment, folder_agents, tying
from runner.identity.home import Home, Identity
from runner.programs import python_module


class Wanted(Struct):
    acting: Identity
    name: str | None
    runner: str
    channels: tuple[str, ...]
    workspace: bytes


def url_and_token(wanted: Wanted) -> tuple[str, str]:
    """The agent's relay, as its identity names it, and its token."""
    wanted.name = wanted.name and encodable(wanted.name)
    wanted.channels = tuple(map(encodable, wanted.channels))
    command = python_module(__name__)
    done = subprocess.run(command, input=msgspec.json.encode(wanted), stdout=subprocess.PIPE)
    if done.returncode or not done.stdout:
        raise Refusal("not_signed_in", "The agent's token could not be read. Run `party doctor`.")
    reply = msgspec.json.Decoder(tuple[str, str] | Problem).decode(done.stdout)
    if isinstance(reply, Problem):
        raise Refusal(reply.code, reply.message, reply.next)
    url, token = reply
    return url, token


def _look_up(wanted: Wanted) -> tuple[str, str] | Problem:
    home = Home()
    try:
        agent = _agent(home, wanted)
        token = home.login(agent).token
        tying.catch_up(home, agent)
        return agent.url, token
    except Refusal as refusal:
        return Problem(refusal.code, encodable(refusal.message), refusal.next)


def _agent(home: Home, wanted: Wanted) -> Identity:
    """The acting identity if it is an agent, else its agent of that name, made if need be."""
    acting, name, runner, channels = wanted.acting, wanted.name, wanted.runner, wanted.channels
    if acting.kind == "agent" and (not name or acting in home.find(name)):
        return acting
    if acting.kind == "machine":
        return folder_agents.ensure(home, acting, runner, Path(os.fsdecode(wanted.workspace)), name)
    on_this_host = names.from_label(f"{runner}-{os.uname().nodename.partition('.')[0]}", runner)
    choices = [name] if name else [runner, on_this_host]
    agent = next(filter(None, (home.agent_beside(acting, name) for name in choices)), None)
    if acting.kind == "agent":
        if not agent:
            raise Refusal(
                "usage",
                f"{acting.name} is an agent, and cannot make another. Leave out --name to serve "
                "it, or act as its owner with --as.",
            )
        return agent
    agent = agent or _create(home, acting, choices, next(iter(channels), ""))
    if channels:
        with home.login(acting).connect() as client:
            for channel in channels:
                client.call(AddToChannel(channel, agent.address))
    return agent


def _create(home: Home, owner: Identity, choices: list[str], channel: str) -> Identity:
    if len(choices) > 1:
        with home.login(owner).connect() as client:
            # Your own agent of that name, which this home does not hold, lives elsewhere.
            taken = {token.member for token in client.call(ListTokens())}
            taken |= {member.address for member in client.call(Who(channel or owner.channel))}
        if fold(f"{choices[0]}@{owner.org}") not in map(fold, taken):
            try:
                return enrolment.add_agent(home, owner, choices[0], channel)
            except Refusal as refusal:
                if refusal.code != "name_taken":
                    raise
    return enrolment.add_agent(home, owner, choices[-1], channel)


if __name__ == "__main__":
    with suppress(KeyboardInterrupt, BrokenPipeError):
        found = _look_up(msgspec.json.decode(sys.stdin.buffer.read(), type=Wanted))
        os.write(1, msgspec.json.encode(found))
