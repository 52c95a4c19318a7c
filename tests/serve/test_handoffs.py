"""Agents that ask each other, and share or do not share a folder."""

import fcntl
import shutil

import pytest

from relay import limits
from relay.protocol.guards import SetGuard
from relay.protocol.work import Cancel, Why, Work
from relay.transport import transfer
from runner import locks
from runner.worktrees.pool import WORKTREES_KEPT
from tests.serve.machines import SHELL, ask, gone, messages, outcome, request


def script(text):
    return "--runner", "command", "--", "sh", "-c", text


async def test_a_hand_off_parks_the_asker_and_resumes_it_with_every_answer(ann, machines, team):
    bob, api, tests = [await machines(one) for one in (team.bob, team.api, team.api_tests)]
    await bob.serve(*script('[ $PARTY_TURN = 1 ] && printf "@api a\\n@api-tests b" || cat'))
    await api.serve(*script("echo fine"))
    seq = await request(ann, "go")
    await ann.until_state(seq, "waiting_agents")

    await tests.serve(*script("echo red >&2; exit 1"))

    answer = await outcome(ann, seq)
    assert answer.answer == "api@acme: fine\n\napi-tests@acme: failed: command_failed: red"


async def test_two_agents_in_one_workspace_can_hand_off_to_each_other(ann, machine, machines, team):
    await machine.serve(*script('[ $PARTY_TURN = 1 ] && echo "@api write it" || cat file'))
    await (await machines(team.api)).serve(*script("echo text > file"), cwd=machine.workspace)

    assert (await ask(ann, "go")).answer == "text"


async def test_an_agent_that_is_handed_work_gets_the_files_of_its_thread(ann, machines, team):
    await (await machines(team.bob)).serve(*script("[ $PARTY_TURN = 2 ] || echo @api apply it"))
    await (await machines(team.api)).serve(*script('cat "${PARTY_CONTEXT%context.json}"files/*/*'))
    file = await ann.run(transfer.upload("fix.patch", b"the patch"))

    assert (await ask(ann, "go", files=[file])).answer == "the patch"


async def test_a_ring_of_agents_that_always_name_the_next_stops_by_itself(ann, machines, team):
    for member, following in (team.bob, "api"), (team.api, "api-tests"), (team.api_tests, "bob"):
        await (await machines(member)).serve(*script(f"echo '@{following} yours'"))

    await request(ann, "go")

    def at_rest(work):
        return all(one.state == "waiting_agents" or one.reason == "guard" for one in work)

    await ann.until(Work("general"), at_rest)
    said = [message.sender for message in await messages(ann) if message.from_agent]
    assert said[:3] == ["bob@acme", "api@acme", "api-tests@acme"]
    assert len(said) <= limits.GUARD + 1


async def test_a_tripped_guard_does_not_hold_work_that_a_human_asked_for(ann, machines, team, gate):
    await ann.call(SetGuard("general", 4))
    await (await machines(team.api_tests)).serve()
    await (await machines(team.bob)).serve(*script('echo "@api again $PARTY_TURN"'))
    await (await machines(team.api)).serve(*script("echo no"))
    job = await request(ann, f"{gate.script}; echo green", to="api-tests")
    await gate.reached()
    await request(ann, "argue")
    await ann.until(Work("general"), lambda work: any(one.reason == "guard" for one in work))

    gate.open()

    assert (await outcome(ann, job)).answer == "green"
    assert sum("waiting for a human" in m.body for m in await messages(ann, "notice")) == 1


async def test_cancelling_a_request_stops_the_turn_that_it_was_handed_to(ann, machines, team, gate):
    await (await machines(team.bob)).serve(*script("echo @api go"))
    await (await machines(team.api)).serve(*script(gate.script))
    seq = await request(ann, "go")
    child = await gate.reached()

    await ann.call(Cancel("general", seq))

    await gone(child)


@pytest.mark.parametrize("inner", [".", "packages/api"])
async def test_one_turn_writes_in_a_workspace_at_a_time_across_homes(
    ann, machine, machines, team, gate, inner
):
    folder = machine.workspace / inner
    folder.mkdir(parents=True, exist_ok=True)
    await machine.serve()
    await (await machines(team.api)).serve(cwd=folder)
    await request(ann, f"{gate.script}; echo first > {folder}/file")
    await gate.reached()

    second = await request(ann, f"cat file; {gate.script}", to="api")
    await ann.until(Why("general", second), lambda s: s[0].activity == "waiting for the workspace")
    gate.open()

    await gate.reached()
    await ann.until(Why("general", second), lambda stories: stories[0].activity == "working")
    gate.open()
    assert (await outcome(ann, second)).answer == "first"


@pytest.mark.parametrize("inner", ["", "packages/api"])
async def test_a_killed_runners_workspace_stays_locked_until_its_turn_has_ended(
    ann, machine, machines, team, gate, inner
):
    folder = machine.workspace / inner
    folder.mkdir(parents=True, exist_ok=True)
    bob = await machine.serve(cwd=folder)
    await (await machines(team.api)).serve(cwd=machine.workspace)
    await request(ann, f"trap '' TERM; {gate.script}; echo last > {machine.workspace}/file")
    await gate.reached()
    second = await request(ann, "cat file", to="api")
    await ann.until(Why("general", second), lambda s: s[0].activity == "waiting for the workspace")

    await bob.kill()

    with pytest.raises(BlockingIOError), locks.holding(folder, fcntl.LOCK_SH | fcntl.LOCK_NB):
        pass
    gate.open()
    assert (await outcome(ann, second)).answer == "last"


async def test_giving_up_the_wait_for_a_workspace_does_not_keep_it_locked(
    ann, machine, machines, team, gate
):
    await machine.serve()
    api = await (await machines(team.api)).serve(cwd=machine.workspace)
    await request(ann, gate.script)
    await gate.reached()
    waiting = await request(ann, "touch ran", to="api")
    await api.logs("waiting for the workspace")

    await ann.call(Cancel("general", waiting))
    await api.logs("cancelled")
    gate.open()

    assert (await ask(ann, "ls; echo free")).answer == "free"


async def test_contestants_work_at_once_and_each_in_its_own_worktree(
    ann, machine, machines, team, gate
):
    machine.make_repository()
    await machine.serve("--worktree", *SHELL)
    await (await machines(team.api)).serve("--worktree", *SHELL, cwd=machine.workspace)
    entry = f"git branch --show-current > entry; {gate.script}; git add .; git commit -qm x; ls"
    sent = await ann.send("general", entry, to=["bob", "api"])
    await gate.reached()
    await gate.reached()

    gate.open()
    gate.open()
    await ann.until(Work("general"), lambda work: not work)

    assert not (machine.workspace / "entry").exists()
    for answer in await messages(ann, "answer"):
        branch = answer.branch
        assert branch.startswith(f"party/{answer.sender.split('@')[0]}/general-{sent.seq}")
        assert machine.git("show", f"{branch}:entry") == branch


async def test_a_thread_keeps_its_worktree_and_another_thread_gets_another(ann, machine):
    machine.make_repository()
    await machine.serve("--worktree", *SHELL)
    first = await ask(ann, "touch mine; echo made")

    assert (await ask(ann, "ls", reply_to=first.answer_seq)).answer.startswith("README\nmine")
    assert "mine" not in (await ask(ann, "ls")).answer


async def test_old_worktrees_are_removed_but_never_their_work(ann, machine):
    machine.make_repository()
    await machine.serve("--worktree", *SHELL)
    committed = await ask(ann, "touch kept; git add .; git commit -qm x; echo ok")
    dirty = await ask(ann, "touch draft; echo ok")

    for _ in range(WORKTREES_KEPT + 2):
        await ask(ann, "true")

    assert len(list(machine.home.glob("worktrees/*/[!.]*"))) == WORKTREES_KEPT + 1
    assert "kept" in (await ask(ann, "ls", reply_to=committed.answer_seq)).answer
    assert "draft" in (await ask(ann, "ls", reply_to=dirty.answer_seq)).answer


async def test_a_worktree_that_was_deleted_by_hand_comes_back_from_its_branch(ann, machine):
    machine.make_repository()
    await machine.serve("--worktree", *SHELL)
    first = await ask(ann, "touch kept; git add .; git commit -qm x; echo ok")

    shutil.rmtree(machine.home / "worktrees")

    assert "kept" in (await ask(ann, "ls", reply_to=first.answer_seq)).answer


async def test_a_hook_that_a_turn_could_have_written_is_not_run(ann, machine):
    machine.make_repository()
    hook = machine.workspace / "hooks" / "post-checkout"
    hook.parent.mkdir()
    hook.write_text(f"#!/bin/sh\ntouch {machine.workspace}/hooked\n")
    hook.chmod(0o755)
    machine.git("config", "core.hooksPath", str(hook.parent))
    await machine.serve("--worktree", *SHELL)

    assert (await ask(ann, "echo ok")).state == "replied"
    assert not (machine.workspace / "hooked").exists()


async def test_the_front_answers_while_its_workers_are_busy(ann, machine, gate):
    machine.make_repository()
    both = f"""
        case "$(cat)" in
        *heavy) {gate.script}; echo built;;
        build*) echo "@bob-worker $PARTY_SEQ is heavy";;
        *) echo "here, turn $PARTY_TURN";;
        esac
    """
    await machine.serve("--workers", 2, *script(both))
    seqs = [await request(ann, f"build {number}") for number in (1, 2)]
    await gate.reached()
    await gate.reached()

    assert (await ask(ann, "there?")).answer == "here, turn 1"
    gate.open()
    gate.open()

    for seq in seqs:
        done = await outcome(ann, seq)
        assert done.answer == "built" and f"party/bob-worker/general-{seq}" in done.branch
