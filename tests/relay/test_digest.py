"""Whose work a digest covers, and from when."""

from relay import limits
from relay.protocol.channels import AddToChannel, CreateChannel
from relay.protocol.decisions import AskOwner
from relay.protocol.digest import GetDigest, MarkLooked


def summaries(deliveries):
    return [one.summary for one in deliveries]


def test_it_covers_all_channels_since_the_last_look(world):
    ann, bob = world.ann, world.bob
    ann.call(CreateChannel("ops"))
    ann.call(AddToChannel("ops", "bob"))
    bob.serve()
    ann.send("@bob long ago")
    bob.turn("done", cost_usd=9)
    world.wait(2 * limits.DAY)
    for channel, cost in ("general", 0.5), ("ops", 0.25):
        ann.send(f"@bob in {channel}", channel)
        bob.turn("done", cost_usd=cost, tokens=10)
        world.wait(1)

    found = ann.call(GetDigest())
    assert summaries(found.answered) == ["@bob in general", "@bob in ops"]
    (spent,) = found.spent
    assert (spent.agent, spent.cost_usd, spent.tokens) == ("bob@acme", 0.75, 20)
    assert ann.call(GetDigest("ops")).answered_count == 1
    ann.call(MarkLooked())
    world.wait(1)
    ann.send("@bob again")
    bob.turn(outcome="failed", reason="timeout")
    world.crash(ann)
    found = ann.call(GetDigest())
    assert (found.answered, summaries(found.failed)) == ([], ["@bob again"])
    assert ann.call(GetDigest(since=0)).answered_count == 3


def test_what_needs_you_stays_and_other_peoples_work_is_left_out(world):
    ann, bob, cy, di = world.ann, world.bob.serve(), world.human("cy"), world.human("di")
    cy.send("@bob a report", contract=True)
    bob.turn("here", cost_usd=1)
    bob.call(AskOwner("general", "Which?"))
    di.send("@cy look")
    world.wait(1)

    assert summaries(ann.call(GetDigest()).answered) == ["@bob a report"]
    assert not di.call(GetDigest()).answered
    assert not cy.call(GetDigest()).spent, "the owner pays"
    for person in ann, cy:
        person.call(MarkLooked())
    asker, owner = cy.call(GetDigest()), ann.call(GetDigest())
    assert (summaries(asker.verdicts), len(asker.mentions)) == (["@bob a report"], 1)
    assert [one.question for one in owner.decisions] == ["Which?"]
    assert not (asker.decisions or asker.answered or owner.verdicts)
