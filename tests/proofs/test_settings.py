"""Whoever controls the relay tries to choose an agent's model."""

import time

from relay.proofs import claims
from relay.proofs.statements import rule
from relay.protocol.chat import Who
from relay.protocol.machines import SetSetting
from relay.protocol.proofs import ListRules
from tests.serve.machines import ask


def made_by(keys, model):
    claim = rule("bob", "set:model", model)
    claim.at, claim.by_owner = time.time() + 60, True
    return claims.write(claim, [keys.secret, keys.shared])


async def shows(ann, model):
    await ann.until(Who("general"), lambda found: any(one.model == model for one in found))


async def test_only_the_owners_newest_setting_for_this_agent_holds(
    machines, liar, team, ann, cli_env, mock
):
    machine = await machines(team.bob.token, **cli_env)
    await machine.serve("--runner", "claude")
    await ann.call(SetSetting("bob", "model", "claude-old"))
    (old,) = await ann.call(ListRules("bob"))
    await ann.call(SetSetting("bob", "model", "claude-new"))
    await ann.call(SetSetting("api", "model", "claude-of-api"))
    (anothers,) = await ann.call(ListRules("api"))
    await shows(ann, "claude-new")

    changed = old.proof.replace("claude-old", "claude-bad").replace('"at":1', '"at":2')
    for proof in old.proof, anothers.proof, changed, made_by(team.api.keys, "claude-bad"):
        await liar.tell("bob", type="ruled", proof=proof)
    await ask(ann, "hello")
    assert mock.requests[-1]["body"]["model"] == "claude-new"


async def test_a_runner_that_trusts_the_relay_takes_its_word(machines, liar, team, ann, cli_env):
    machine = await machines(team.bob.token, **cli_env)
    await machine.serve("--runner", "claude", "--trust-relay")
    await liar.tell("bob", type="ruled", proof=made_by(team.api.keys, "claude-other"))
    await shows(ann, "claude-other")
