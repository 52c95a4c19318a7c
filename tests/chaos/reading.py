"""Reads back each request's steps and change, as their owner would."""

import asyncio

from relay.errors import Refusal
from runner.changes import exchange
from runner.changes.applying import apply


async def read_steps(owner, evidence):
    for message, _, _ in evidence.deliveries():
        try:
            evidence.steps[message.seq] = [one async for one in owner.steps("general", message.seq)]
        except Refusal as refusal:
            evidence.refused.append(f"the steps of {message.seq}: {refusal.message}")


async def apply_changes(owner, evidence, seat):
    """All of one agent's, to a clone of the repository as it was before the first."""
    changes, machine = [], seat.machine
    clone = machine.party.root / "clone"
    machine.git("clone", ".", clone)
    for message, delivery, agent in evidence.deliveries():
        if agent == seat.name and delivery.change:
            try:
                fetched = await owner.run(exchange.fetch(owner.keys, "general", message.seq))
            except Refusal as refusal:
                evidence.refused.append(f"the change of {message.seq}: {refusal.message}")
                continue
            if not fetched.own:
                evidence.refused.append(f"the change of {message.seq}: it is not proved")
            changes += fetched.changes
            for file in (file for change in fetched.changes for file in change.files):
                evidence.carried[agent, file.name].append(message.seq)
    try:
        if changes:
            await asyncio.to_thread(_apply, changes, clone)
    except Refusal as refusal:
        evidence.refused.append(f"applying the changes of {seat.name}: {refusal.message}")
    for folder, found in (machine.workspace, evidence.written), (clone, evidence.applied):
        found.update({(seat.name, path.name): path.read_text() for path in folder.glob("work-*")})


def _apply(changes, folder):
    with apply.plan(changes, folder) as plan:
        plan.carry_out()
