"""The asker and the owner both hear of a branch that a turn has deleted."""

from relay.protocol.guards import SetGrant
from tests.serve.machines import ask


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
