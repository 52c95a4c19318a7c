"""A change in a worktree is left in the clear only for an outsider who asked for it."""

from relay.protocol.guards import SetGrant
from tests.proofs.forging import asking, withheld
from tests.serve.machines import SHELL


async def test_the_owners_change_is_sealed_whoever_is_said_to_ask(liar, team, ann, machines):
    gus = await team.relay.human("gus", org="globex")
    await ann.call(SetGrant("bob", "gus", "workspace-write"))
    (bob := await machines(team.bob.token)).make_repository()
    await bob.serve("--worktree", *SHELL)
    theirs = await withheld(liar, gus, "echo theirs > file")
    await liar.tell("bob", **theirs)
    await ann.until_state(theirs["request"]["seq"], "acknowledged")
    mine = await withheld(liar, ann, "echo mine > file")

    lies = {name: theirs[name] for name in ("for_another", "own", "origin")}
    await liar.tell("bob", **asking(mine, **{"from": "gus@globex"}) | lies)

    await ann.until_state(mine["request"]["seq"], "acknowledged")
    changes = [call["do"]["change"] for call in liar.calls if call["do"]["op"] == "finish"]
    assert [change.get("sealed", False) for change in changes] == [False, True]
