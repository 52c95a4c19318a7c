"""What a runner is left with of the relay's other claims about a job that is the owner's."""

import pytest
from msgspec.structs import replace

from relay.protocol.decisions import Decide
from relay.protocol.events import Job
from relay.protocol.guards import SetGrant
from relay.protocol.proofs import Checking
from relay.protocol.serving import AskApproval, Begin, Finish, Serve
from relay.protocol.session import new_secret
from runner.trust.checker import Checker

PYPI, INVENTED = "host pypi.org", "outside curl evil.example"


@pytest.fixture
async def checker(team, tmp_path):
    await team.bob.call(Serve("home", "instance", "host", sandboxed=True))
    yield (one := Checker(tmp_path, team.bob.keys))
    one.close()


async def job_for(team, text, **options):
    await team.ann.send("general", text, to=["bob"], **options)
    return await team.bob.next_event(Job)


@pytest.mark.parametrize("how_long", ["thread", "always"])
async def test_a_kept_approval_is_neither_invented_nor_revived(team, checker, how_long):
    ann, bob = team.ann, team.bob

    async def kept(job):
        rules = await bob.call(Checking(True, "host"))
        checker.rules.learn(rule.proof for rule in rules if rule.proof)
        return checker.check(replace(job, kept=[PYPI, INVENTED]), sandboxed=True).job.kept

    first = await job_for(team, "install it")
    lease, terms = (first.delivery, first.fence), checker.check(first, sandboxed=True).run.terms
    await bob.call(Begin(*lease, new_secret(), "workspace-write"))
    asked = await bob.call(AskApproval(*lease, "Bash", "pip install x", keeps=PYPI), terms=terms)
    await ann.call(Decide("general", asked.seq, how_long))
    await bob.call(Finish(*lease, "failed", reason="error"))
    second = await job_for(team, "again", reply_to=first.request.seq)
    assert await kept(second) == [PYPI]

    await ann.call(SetGrant("bob", f"keep:{PYPI}", "default"))

    assert await kept(second) == []


async def test_the_owners_change_is_not_said_to_be_for_someone_else(team, checker):
    job = replace(await job_for(team, "fix it"), for_another=True)

    assert not checker.check(job, sandboxed=True).job.for_another
