import base64
import re

from relay.proofs import claims
from relay.protocol.machines import Describe, ListMachines
from relay.protocol.members import ListInvites
from relay.protocol.proofs import ListRules
from relay.protocol.serving import Serve

TAKES = {"model": [], "effort": ["low", "high"]}


async def settings_of(person, agent):
    rules = await person.call(ListRules(agent))
    return {rule.subject: claims.read(rule.proof).claim.value for rule in rules}


async def test_presence_says_what_an_agent_runs_with_and_its_settings_can_be_changed(team, screen):
    await team.bob.call(Serve("home", "one", "box", sandboxed=False))
    await team.bob.call(Describe("gemini", "pro", "", "box", "~/[b]shop", "main", TAKES))
    async with screen() as ann:
        await ann.sees("unsandboxed · gemini")
        await ann.enter("/model bob flash")
        await ann.sees("the model of bob is flash")
        await ann.enter("/effort")
        await ann.sees("The effort of bob", "low", "high", "default")
        await ann.press("enter")
        await ann.sees("the effort of bob is low")
        assert await settings_of(team.ann, "bob") == {"set:model": "flash", "set:effort": "low"}
        await ann.enter("/effort bob enormous")
        await ann.sees("one of low, high, default")
        ann.ui.go("division")
        await ann.sees("box:~/[b]shop on main")


async def test_a_machine_is_invited_and_revoked(team, screen):
    async with screen() as ann:
        await ann.enter("/invite")
        await ann.enter("any number")
        await ann.sees("The machine's name")
        await ann.enter("box")
        await ann.sees("party join")
        assert [one.machine for one in await team.ann.call(ListInvites())] == ["box"]
        copied = re.search(r"52;c;([^\a]*)", "".join(ann.app.written))[1]
        link = base64.b64decode(copied).decode().removeprefix("party join ")
        await team.relay.redeem(link, "ignored")
        await ann.press("escape")
        await ann.enter("/machines")
        await ann.sees("Your machines", "box", "no agents")
        await ann.press("enter")
        await ann.sees("Revoke box?")
        await ann.press("ctrl+y")
        await ann.sees("Revoked box.")
        assert await team.ann.call(ListMachines()) == []
