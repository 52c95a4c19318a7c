"""The asker and the owner both hear of a branch that a turn has deleted."""

import os

from relay.protocol.guards import SetGrant
from tests.serve.machines import ask, outcome, readable, request
from tests.serve.test_models import doing


async def test_it_is_under_the_answer_and_in_the_runners_log(ann, machines, team, cli_env, relay):
    machine, cy = await machines(team.bob, **cli_env), await relay.human("cy")
    machine.make_repository()
    machine.git("branch", "release")
    await ann.call(SetGrant("bob", "cy", "workspace-write"))
    runner = await machine.serve("--runner", "claude")

    done = await ask(cy, "[[run git branch -D release]]")

    undo = f"git update-ref refs/heads/release {machine.git('rev-parse', 'HEAD')[:12]}"
    assert undo in done.answer
    await runner.logs(undo)


async def test_a_killed_runner_leaves_it_to_the_next(ann, machines, team, cli_env, relay):
    machine, cy = await machines(team.bob, **cli_env), await relay.human("cy")
    machine.make_repository()
    names = [f"release-{n}" for n in range(9)]
    for name in names:
        machine.git("branch", name)
    await ann.call(SetGrant("bob", "cy", "workspace-write"))
    os.mkfifo(machine.workspace / "ready")
    ready = os.open(machine.workspace / "ready", os.O_RDWR)
    killed = await machine.serve("--runner", "claude")
    seq = await request(cy, f"[[run git branch -D {' '.join(names)} && echo >ready && sleep 60]]")
    await readable(ready)
    os.close(ready)
    await doing(cy, seq, "Bash")
    await killed.kill()

    runner = await machine.serve("--runner", "claude")

    answer, commit = (await outcome(cy, seq)).answer, machine.git("rev-parse", "HEAD")[:12]
    assert "release-0 was deleted during or since a turn that was cut off" in answer
    assert f"refs/heads/release-1 {commit}`. There is no room for 7 more." in answer
    await runner.logs(f"refs/heads/release-8 {commit}")
    assert "deleted" not in (await ask(cy, "[[say hi]]")).answer
