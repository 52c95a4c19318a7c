import pytest

from relay import limits
from relay.errors import Refusal
from relay.protocol import VERSION
from relay.protocol.channels import Archive, CreateChannel, RemoveFromChannel
from relay.protocol.chat import Follow, History, Redact, Search, Send
from relay.protocol.decisions import AskOwner, Decide, ListDecisions
from relay.protocol.events import ChannelLeft, Posted
from relay.protocol.files import Download
from relay.protocol.mailbox import Wait
from relay.protocol.members import (
    AddAgent,
    Invite,
    IssueToken,
    ListInvites,
    RemoveMember,
    RevokeInvite,
    RevokeToken,
)
from relay.protocol.session import Hello, Join, new_secret
from relay.server.process import admin
from relay.transport import transfer
from tests.relay.simulated import Peer


def invite(world, **options):
    secret = new_secret()
    world.ann.call(Invite("general", secret, **options))
    return secret


def on_disk(world):
    return b"".join(path.read_bytes() for path in world.path.parent.iterdir())


def test_an_invite_works_once_but_a_lost_reply_can_be_repeated(world):
    secret = invite(world, kind="guest", org="initech")
    gus = world.join(secret, "gus")
    assert gus.welcome.me.address == "gus@initech"
    assert Peer(world).call(Join(secret, gus.token, VERSION, "gus")).me.id == gus.welcome.me.id
    with pytest.raises(Refusal, match="was used"):
        world.join(secret, "eve")
    assert secret.encode() not in on_disk(world)
    assert gus.token.encode() not in on_disk(world)


def test_invites_expire_and_can_be_listed_and_revoked(world):
    stale, revoked = invite(world, lifetime=60), invite(world)
    world.ann.call(RevokeInvite(world.ann.call(ListInvites())[1].id))
    world.wait(61)
    assert world.ann.call(ListInvites()) == []
    for secret in stale, revoked:
        with pytest.raises(Refusal, match="ask for a new one"):
            world.join(secret, "carl")


@pytest.mark.parametrize(
    ("name", "code"),
    [("ＢＯＢ", "name_taken"), ("a b", "invalid_name"), ("x" * 33, "invalid_name")],
)
def test_a_bad_name_does_not_use_up_the_invite(world, name, code):
    secret = invite(world)
    assert Peer(world).refusal(Join(secret, new_secret(), VERSION, name)).code == code
    assert world.join(secret, "小明").welcome.me.account == "acme:小明"


def test_an_invite_for_a_second_machine_signs_in_the_same_member(world):
    assert world.join(invite(world, kind="self"), "ignored").welcome.me.address == "ann@acme"
    assert world.join(invite(world, kind="agent", agent="far"), "").welcome.me.kind == "agent"


def test_a_guest_cannot_be_invited_into_the_relays_own_org(world):
    assert world.ann.refusal(Invite("general", new_secret(), "guest", "ACME")).code == "usage"


def test_another_protocol_is_refused_with_who_must_upgrade(world):
    assert "Upgrade this relay" in Peer(world).refusal(Hello(world.ann.token, VERSION + 1)).message


def test_nobody_takes_over_anothers_agent_by_naming_it(world):
    assert world.human("carl").refusal(AddAgent("", "bob", new_secret())).code == "name_taken"


def test_the_operator_recovers_a_lost_admin(world):
    again = world.join(admin.admin_secret(world.store, world.wall), "ANN")
    assert (again.welcome.me.id, again.welcome.me.admin) == (world.ann.welcome.me.id, True)
    assert world.ann.refusal(RemoveMember("ann")).code == "last_admin"


def test_removing_a_member_cuts_it_and_its_agents_and_fails_their_work(world):
    carl = world.human("carl")
    cbot = world.agent(carl, "cbot")
    owed, asked = world.ann.send("@cbot go"), carl.send("@bob go")
    unused = new_secret()
    carl.call(Invite("general", unused))
    world.ann.call(RemoveMember("carl"))
    assert (carl.open, cbot.open) == (False, False)
    assert world.ann.fate(owed) == world.ann.fate(asked) == ("failed", "removed")
    assert Peer(world).refusal(Hello(cbot.token, VERSION)).code == "not_signed_in"
    assert Peer(world).refusal(Join(unused, new_secret(), VERSION, "c")).code == "invite_invalid"


def test_revoking_a_token_cuts_its_connections_and_its_jobs_only(world):
    spare = new_secret()
    world.ann.call(IssueToken("bob", spare))
    other = Peer(world, spare)
    world.ann.send("@bob go")
    job = world.bob.serve().begin()
    tools = world.bob.inside(job)
    world.ann.call(RevokeToken(world.bob.token))
    assert (world.bob.open, tools.open, other.open) == (False, False, True)
    assert Peer(world).refusal(Hello(tools.token, VERSION)).code == "not_signed_in"


def test_a_member_taken_out_of_a_channel_hears_no_more(world):
    carl = world.human("carl")
    cbot = world.agent(carl, "cbot")
    cbot.call(Follow("general"))
    waiting = cbot.submit(Wait("general"))
    world.ann.call(RemoveFromChannel("general", "carl"))
    world.ann.send("after")
    assert (cbot.take(ChannelLeft), cbot.take(Posted)) == ([ChannelLeft("general")], [])
    assert waiting.frame.error.code == cbot.refusal(History("general")).code == "channel_not_found"


def test_archiving_fails_open_work_and_keeps_the_log(world):
    request = world.ann.send("@bob go")
    world.ann.call(Archive("general"))
    assert world.ann.fate(request) == ("failed", "removed")
    assert world.ann.refusal(Send("general", "hi")).code == "archived"


def test_redaction_leaves_no_trace_in_the_relays_files(world):
    gus = world.human("gus", "initech")
    upload = next(transfer.upload("hunter2.txt", b"file hunter2"))
    gus.call(upload)
    pasted = gus.send("@bob É hunter2 " * 900, subject="hunter2", files=[upload.id])
    assert world.ann.call(Wait()).kind == "decision"
    world.ann.send("@api hunter2")
    woken = world.api.call(Wait()).message
    asked = world.api.call(AskOwner("", "hunter2?", ["hunter2"]))
    cursor = asked.seq
    assert world.bob.refusal(Redact("", pasted.seq)).code == "forbidden"

    gus.call(Redact("", pasted.seq))
    world.ann.call(Redact("", woken.seq))
    world.ann.call(Redact("", asked.seq))

    assert b"hunter2" not in on_disk(world)
    assert world.ann.fate(pasted) == ("cancelled", "redacted")
    assert world.ann.call(ListDecisions()) == world.ann.call(Search("", "hunter2")).messages == []
    assert gus.refusal(Download("", pasted.seq, 0, 0)).code == "file_not_found"
    missed = gus.call(Follow("", cursor)).messages
    assert [m.redacts for m in missed if m.redacts] == [pasted.seq, woken.seq, asked.seq]
    world.wait(limits.HOUR)
    assert not any(world.room.file_bytes.values())


def test_redacting_the_answer_to_a_decision_leaves_no_trace(world):
    question = world.bob.call(AskOwner("", "Which password?"))
    world.ann.call(Decide("", question.seq, "hunter2hunter2"))
    world.ann.call(Redact("", question.seq + 1))
    assert b"hunter2" not in on_disk(world)


@pytest.mark.parametrize("restart", [False, True])
def test_redaction_finds_a_reply_that_was_stored_after_the_clock_went_back(world, restart):
    pasted = world.ann.send("@api hunter2")
    world.wall -= limits.DAY
    world.ann.send("later")
    if restart:
        world.crash(world.ann, world.api)
    assert world.api.call(Wait()).message.seq == pasted.seq
    world.ann.call(Redact("", pasted.seq))
    assert b"hunter2" not in on_disk(world)


def test_archiving_the_default_channel_sends_nothing_to_another(world):
    world.ann.call(CreateChannel("shared"))
    world.ann.call(Archive("general"))
    assert world.ann.refusal(Send("", "for general's eyes")).code == "archived"
