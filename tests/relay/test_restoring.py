"""A relay that has gone back in time, by a restore or by its clock."""

import pytest

from relay import limits
from relay.errors import Refusal
from relay.protocol.channels import CreateChannel
from relay.protocol.decisions import AskOwner
from relay.protocol.events import Job
from relay.protocol.mailbox import Reply, Wait
from relay.protocol.members import Invite, RevokeInvite
from relay.protocol.session import new_secret
from relay.protocol.webhooks import SetWebhook
from relay.protocol.wrapup import CancelWrapup, StartWrapup
from relay.server.process import admin
from tests.relay.test_webhooks import SECRET, hooked, receivers  # noqa: F401


def back_up(world, name="backup"):
    admin.backup(world.path.parent, file := world.path.with_name(name))
    return file


def test_an_answer_never_lands_on_another_request(world):
    cal, backup = world.human("cal"), back_up(world)
    lost = world.ann.send("@bob is it safe?")
    assert world.bob.call(Wait()).message.seq == lost.seq
    world.restore(backup, world.ann, cal, world.bob)
    other = world.ann.send("@bob is the sky blue?")
    assert world.bob.refusal(Reply("", lost.seq, "no")).code == "message_not_found"
    assert world.ann.fate(other) == ("queued", "offline")


def test_no_number_comes_round_again_whichever_backup_is_restored(world):
    first, given = back_up(world), []

    def use_numbers():
        if len(world.room.channels) == 1:
            world.ann.call(CreateChannel("new"))
        given.append(("new", world.ann.send("hello", "new").seq))
        given.append(("general", world.ann.send("hello").seq))
        given.append(("wrap-up", world.ann.call(StartWrapup("general", "done")).version))
        world.ann.call(CancelWrapup("general"))
        world.wait(1)

    use_numbers()
    for fresh in True, False, True:
        world.restore(first if fresh else back_up(world, "second"), world.ann)
        use_numbers()
    assert len(set(given)) == len(given)


def test_a_push_that_was_pending_at_the_backup_is_not_sent_again(hooked):  # noqa: F811
    world, receiver = hooked
    world.ann.call(SetWebhook(receiver.url, SECRET))
    receiver.statuses = [503, 503]
    request = world.ann.send("@bob deploy")
    world.api.call(AskOwner("", "Now?"))
    backup = back_up(world)
    world.wait(2)
    assert len(receiver.received) == 4
    world.restore(backup, world.ann)
    world.wait(limits.MINUTE)
    assert world.ann.fate(request) == ("failed", "restored")
    assert [b"party.failure" in body for _, body in receiver.received[4:]] == [True]


@pytest.mark.parametrize(("outcome", "seconds"), [("nothing", 2), ("held", 5 * limits.MINUTE)])
def test_a_clock_that_steps_back_prolongs_no_wait(world, outcome, seconds):
    world.ann.send("@bob go")
    world.bob.serve().turn(outcome=outcome)
    world.wall -= limits.HOUR
    world.wait(seconds - 0.1)
    assert not world.bob.take(Job)
    world.wait(0.2)
    assert world.bob.take(Job)


def test_an_invite_that_was_spent_since_the_backup_does_not_work_again(world):
    used, revoked = new_secret(), new_secret()
    for secret in used, revoked:
        world.ann.call(Invite("general", secret, "guest", "globex"))
    backup = back_up(world)
    world.join(used, "gus")
    world.ann.call(RevokeInvite(revoked))

    world.restore(backup, world.ann)

    for secret in used, revoked:
        with pytest.raises(Refusal, match="unknown or revoked"):
            world.join(secret, "eve")
