"""What the relay keeps beside a message or an agent goes with it, and is counted until then."""

import pytest

from relay import limits
from relay.proofs import claims
from relay.proofs.statements import rule
from relay.protocol.chat import Redact, Send
from relay.protocol.decisions import Decide
from relay.protocol.guards import SetGrant
from relay.protocol.machines import Describe
from relay.protocol.members import Invite, RemoveMember
from relay.protocol.proofs import SealInvite
from relay.protocol.serving import AskApproval, Finish
from relay.protocol.session import new_secret
from relay.protocol.work import Retry

RULE = "command deploy --token hunter2"


def proof(**fields):
    return claims.write(claims.Claim(nonce="hunter2", **fields), [b"key"])


def on_disk(world):
    world.wait(2)
    return b"hunter2" in b"".join(path.read_bytes() for path in world.path.parent.glob("relay.db*"))


def ask_and_keep(world, how_long):
    world.ann.send("@bob deploy")
    job = world.bob.serve().begin()
    asked = world.bob.call(AskApproval(job.delivery, job.fence, "Bash", "deploy", keeps=RULE))
    scope = claims.STANDING if how_long == "always" else claims.thread_scope(1)
    kept = proof(kind="decision", subjects=[claims.kept_subject(RULE)], value="kept", scope=scope)
    answer = world.ann.call(Decide("", asked.seq, how_long), proof=kept)
    world.bob.finish(job, outcome="failed")
    assert answer.state == "answered" and on_disk(world)
    return asked


@pytest.mark.parametrize("how_long", ["thread", "always"])
def test_redacting_a_call_ends_the_approval_that_repeats_it(world, how_long):
    asked = ask_and_keep(world, how_long)
    world.ann.call(Redact("", asked.seq))
    assert not on_disk(world)
    world.ann.send("@bob again", reply_to=asked.about)
    assert world.bob.begin().kept == []


def test_removing_an_agent_erases_its_approvals_and_its_folder(world):
    asked = ask_and_keep(world, "always")
    world.bob.call(Describe("claude", folder="~/hunter2"))
    world.ann.call(RemoveMember("bob"))
    tables = "grants", "profiles", "rules"
    assert not any(world.store.db.execute(f"SELECT * FROM {one}").fetchall() for one in tables)
    world.ann.call(Redact("", asked.seq))
    assert not on_disk(world)


def test_the_proofs_of_a_failure_and_of_a_retry_go_with_their_texts(world):
    request = world.ann.send("@bob go")
    job = world.bob.serve().begin()
    failed = Finish(job.delivery, job.fence, "failed", detail="bad password")
    world.bob.call(failed, proof=proof(kind="message"))
    assert on_disk(world)
    world.ann.call(Redact("", world.ann.log()[-1].seq))
    assert not on_disk(world)

    world.ann.call(Retry("", request.seq), proof=proof(kind="retry"))
    assert on_disk(world)
    world.ann.call(Redact("", request.seq))
    assert not on_disk(world)


def test_a_proof_that_is_replaced_or_erased_no_longer_counts(world):
    world.human("cal")
    long = rule("bob", "7", "read-only")
    long.nonce = "n" * 3000
    before = sum(world.room.stored.values())
    for _ in range(10):
        world.ann.call(SetGrant("bob", "cal", "read-only"), proof=claims.write(long, [b"key"]))
    assert 3000 < sum(world.room.stored.values()) - before < 6000

    before = sum(world.room.stored.values())
    world.ann.call(Redact("", world.ann.call(Send("", "hello"), proof="p" * 3000).seq))
    assert sum(world.room.stored.values()) - before < 3000


def test_a_guest_cannot_fill_the_disk_with_links_that_carry_keys(world):
    gus = world.human("gus", "initech")

    def link(person):
        person.call(Invite("", secret := new_secret(), "self", lifetime=60))
        return SealInvite(secret, b"keys")

    for _ in range(limits.SEALED_INVITES):
        gus.call(link(gus))
    assert gus.refusal(link(gus)).code == "quota"
    world.ann.call(link(world.ann))
    world.wait(61)
    gus.call(link(gus))
    assert world.store.db.execute("SELECT count(*) FROM invite_boxes").fetchone() == (1,)
