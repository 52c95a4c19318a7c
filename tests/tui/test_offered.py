"""What the screen offers or advises can be taken literally."""

import asyncio
from pathlib import Path

from relay.errors import Refusal
from relay.protocol.chat import Send
from relay.protocol.guards import SetBudget, SetGuard
from relay.protocol.machines import Describe
from relay.protocol.serving import AskApproval
from relay.protocol.work import Cancel
from runner import whereabouts
from tests.relay.hand_runner import HandRunner
from tests.tui.seat import MEDIUM, machine_for, seated


async def test_a_colleague_is_not_offered_what_is_for_others(team, tmp_path):
    raj = await team.relay.human("raj")
    await team.ann.call(Send("general", "@bob first"))
    await team.ann.call(Cancel("general", 1))
    await team.ann.call(Send("general", "@bob second"))
    await raj.call(Send("general", "@bob mine"))
    await team.ann.call(Send("general", "@bob last"))
    async with seated(machine_for(tmp_path / "raj", team.relay, raj)) as seat:
        for command, title in ("/cancel", "Cancel #3?"), ("/redact", "Erase #3?"):
            await seat.enter(command)
            await seat.sees(title)
            await seat.press("escape")
            await seat.sees(gone=[title])
        for typed, cause in ("/retry", "applies to no"), ("/model bob", "not an agent of yours"):
            await seat.enter(typed)
            await seat.sees(cause)
            await seat.press("ctrl+u")


async def test_a_guest_can_invite_only_what_is_their_own(team, tmp_path):
    gus = await team.relay.human("gus", org="globex")
    async with seated(machine_for(tmp_path / "gus", team.relay, gus)) as seat:
        await seat.enter("/invite")
        await seat.sees("My own second machine", gone=["A colleague", "A guest from"])


async def test_an_agent_is_not_said_to_be_served_here_when_it_runs_elsewhere(team, screen):
    here = whereabouts.describe("claude", Path.cwd(), None)
    there = Describe("claude", machine="box", folder="~/shop")
    for agent, place in (team.bob, there), (team.api, here):
        await HandRunner(agent).serve()
        await agent.call(place)
        await agent.close()
    async with screen() as ann:
        await ann.enter("@bob @api hello")
        await ann.sees("bob ○ queued · offline", "api ○ queued · offline")
        await ann.enter("/why 1")
        elsewhere = "next, where it runs: party serve --runner claude --name bob"
        await ann.sees(elsewhere, "next: /serve claude api")


async def test_serve_is_not_advised_for_someone_elses_agent(team, screen):
    await team.relay.agent(await team.relay.human("raj"), "codex")
    await team.relay.agent(team.ann, "claude")
    async with screen((200, 30)) as ann:
        await ann.press(*"@codex @claude hi")
        await ann.sees("waits for codex", "/serve claude starts it", gone=["/serve codex"])


async def test_serve_is_advised_with_what_kept_the_agent_out_of_the_checkout(team, screen):
    agent = await team.relay.agent(team.ann, "claude")
    await HandRunner(agent).serve()
    await agent.call(Describe("claude", worktree=True, read_only=True))
    await agent.close()
    async with screen((200, 30)) as ann:
        await ann.press(*"@claude hi")
        await ann.sees("/serve claude --worktree --access read-only starts it")
        await ann.press("enter")
        await ann.sees("claude ○ queued · offline")
        await ann.enter("/why 1")
        await ann.sees("next: /serve claude claude --worktree --access read-only")


async def test_a_task_typed_while_contestants_start_is_for_them(team, machine, screen):
    async def never_starts(model, flags):
        await failed.wait()
        raise Refusal("cannot_start", "It did not start.")

    failed, machine.serve = asyncio.Event(), never_starts
    bob = await HandRunner(team.bob).serve()
    async with screen() as ann:
        await ann.enter("@bob fix it")
        await bob.finish(await bob.begin(), "done")
        await ann.sees("goes on with bob")
        await ann.enter("/compare claude codex")
        await ann.sees("Starting claude-a", "@claude-a @codex-b", gone=["goes on with bob"])
        failed.set()
        await ann.sees("It did not start.", "/compare claude codex", gone=["@claude-a"])


async def test_an_approval_names_its_agent_once(team, screen):
    bob = await HandRunner(team.bob).serve()
    async with screen(MEDIUM) as ann:
        await ann.enter("@bob install it")
        job = await bob.begin()
        await team.bob.call(AskApproval(job.delivery, job.fence, "Bash", "make"))
        await ann.sees("■ bob asks its owner")


async def test_a_bystander_is_told_who_may(team, tmp_path):
    raj = await team.relay.human("raj")
    await team.ann.call(Send("general", "@bob first"))
    await team.ann.call(Cancel("general", 1))
    await team.ann.call(Send("general", "@bob second", contract=True))
    causes = {
        "/cancel 2": "or the agent's owner, may /cancel #2",
        "/cancel 1": "/cancel does not apply to #1",
        "/retry 1": "or the agent's owner, may /retry #1",
        "/redact 1": "moderator may /redact #1",
        "/verdict 2": "Only whoever asked may /verdict #2",
        "/accept 2": "Only whoever was asked may /accept #2",
        "/archive": "moderators may /archive it",
        "/remove bob": "moderators may /remove bob@acme",
        "/pause": "Only a moderator can resume it",
    }
    async with seated(machine_for(tmp_path / "raj", team.relay, raj), (140, 30)) as seat:
        for typed, cause in causes.items():
            await seat.enter(typed)
            await seat.sees(cause)
            await seat.press("ctrl+u")


async def test_a_message_is_not_said_to_wait_for_a_hold_that_spares_it(team, screen):
    raj, bob = await team.relay.human("raj"), await HandRunner(team.bob).serve()
    await team.ann.call(SetBudget("bob", turns=1))
    await raj.call(Send("general", "@bob go"))
    await bob.finish(await bob.begin(), "done")
    async with screen(MEDIUM) as ann:
        await ann.press(*"@bob hi")
        await ann.sees("wakes bob, unless its dollars are spent")
        await team.ann.call(SetGuard("general", 1))
        await team.api.call(Send("general", "one too many"))
        await ann.sees("lifts the guard for bob")
