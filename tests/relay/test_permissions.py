"""Every operation, as every kind of caller. A new operation fails here until it has a row."""

import importlib
import pkgutil

import pytest

import relay.protocol
from relay.protocol import (
    VERSION,
    changes,
    channels,
    chat,
    decisions,
    digest,
    files,
    guards,
    machines,
    mailbox,
    members,
    proofs,
    session,
    steps,
    webhooks,
    work,
    wrapup,
)
from relay.protocol import serving as runners
from relay.protocol.frames import Op, Write
from relay.protocol.session import new_secret
from relay.server.api.operations import OPERATIONS
from relay.transport import transfer
from tests.relay.simulated import Peer, World
from tests.relay.test_machines import link_machine

ACTORS = {"nobody", "machine", "job", "agent", "guest", "colleague", "owner", "moderator", "admin"}
SIGNED_IN = ACTORS - {"nobody", "machine"}
MEMBERS = SIGNED_IN - {"job"}
HUMANS = MEMBERS - {"agent"}
HOSTS = HUMANS - {"guest"}
MODERATORS = {"moderator", "admin"}
C = "shared"

# `owner` owns the agent `bot` and has sent it request 2, a contract; message 3 is its question.
TABLE = [
    (session.Hello("", VERSION + 1), ACTORS),
    (session.Join("unknown", new_secret(), VERSION), ACTORS),
    (session.Abandon(1), SIGNED_IN),
    (chat.Send(C, "hi"), SIGNED_IN),
    (chat.History(C), SIGNED_IN),
    (chat.Search(C, "go"), SIGNED_IN),
    (chat.Who(C), SIGNED_IN),
    (chat.Follow(C), MEMBERS),
    (chat.Unfollow(C), MEMBERS),
    (chat.Observe(), MEMBERS),
    (chat.Redact(C, 2), {"owner"} | MODERATORS),
    (mailbox.Inbox(), MEMBERS),
    (mailbox.Read(C, 2), SIGNED_IN),
    (mailbox.Unread(C, 2), MEMBERS),
    (mailbox.MarkRead(C, 2), MEMBERS),
    (mailbox.Reply(C, 2, "done"), MEMBERS),
    (mailbox.Ack(C, 2), MEMBERS),
    (mailbox.Wait(timeout=0), MEMBERS),
    (mailbox.Expect(timeout=0), {"agent"}),
    (mailbox.AwaitAnswers(C, 2, 0), SIGNED_IN),
    (work.Work(C), SIGNED_IN),
    (work.Why(C, 2), SIGNED_IN),
    (work.Usage(C), MEMBERS),
    (work.Cancel(C, 2), {"owner"}),
    (work.Retry(C, 2), {"owner"}),
    (work.Accept(C, 2), SIGNED_IN),
    (work.Close(C, 2, "blocked"), {"owner"}),
    (runners.Serve("home", "one", "host", True), {"agent"}),
    (runners.Begin(1, 1, new_secret(), "full"), {"agent"}),
    (runners.Renew(1, 1), {"agent"}),
    (runners.Finish(1, 1, "done"), {"agent"}),
    (runners.Hold("outage"), {"agent"}),
    (runners.AskApproval(1, 1, "Bash", "ls"), {"agent"}),
    (runners.WithdrawApproval(1, 1, 1), {"agent"}),
    (runners.KeepChange(1, 1), {"agent"}),
    (runners.AddWorker(new_secret()), {"agent"}),
    (steps.AddSteps(1, steps.StepBatch(1, 0, 1)), {"agent"}),
    (steps.ReadSteps(C, 1), MEMBERS),
    (steps.ReportSteer(1, True), {"agent"}),
    (digest.GetDigest(), MEMBERS),
    (digest.MarkLooked(), MEMBERS),
    (decisions.AskOwner(C, "May I?"), {"agent", "job"}),
    (decisions.ListDecisions(), MEMBERS),
    (decisions.Decide(C, 3, "yes"), {"owner"}),
    (decisions.AwaitDecision(C, 3, 0), SIGNED_IN),
    (wrapup.StartWrapup(C, "done"), SIGNED_IN),
    (wrapup.Ready(C, 1), MEMBERS),
    (wrapup.CancelWrapup(C), MEMBERS),
    (wrapup.WrapupStatus(C), SIGNED_IN),
    (next(transfer.upload("a", b"x")), SIGNED_IN),
    (files.Download(C, 2, 0, 0), SIGNED_IN),
    (changes.ListChanges(C, 2), SIGNED_IN),
    (changes.DownloadChange(C, 1, 0), SIGNED_IN),
    (files.Discard(["none"]), SIGNED_IN),
    (channels.CreateChannel("new"), HOSTS),
    (channels.OpenDm("spare"), MEMBERS - {"guest"}),
    (channels.ListChannels(), MEMBERS),
    (channels.AddToChannel(C, "bot"), {"owner"}),
    (channels.AddToChannel(C, "colleague"), HOSTS),
    (channels.RemoveFromChannel(C, "bot"), {"owner"} | MODERATORS),
    (channels.RemoveFromChannel(C, "spare"), MODERATORS),
    (channels.LeaveChannel(C), MEMBERS),
    (channels.NameModerator(C, "spare"), MODERATORS),
    (channels.Archive(C), MODERATORS),
    (channels.GetCharter(C), SIGNED_IN),
    (channels.SetCharter(C, "rules", 99), MODERATORS),
    (channels.SyncCharter(C), MODERATORS),
    (channels.SetRole(C, "bot", "role"), {"agent", "owner"} | MODERATORS),
    (members.Invite(C, new_secret()), HOSTS),
    (members.Invite(C, new_secret(), "guest", "third"), MODERATORS),
    (members.Invite(C, new_secret(), "self"), HUMANS),
    (members.Invite(C, new_secret(), "agent", agent="new"), HUMANS),
    (members.Invite(C, new_secret(), "machine", machine="new"), HUMANS),
    (members.ListInvites(), HUMANS),
    (members.RevokeInvite("unknown"), HUMANS),
    (members.AddAgent(C, "new", new_secret()), HUMANS),
    (members.IssueToken("bot", new_secret()), {"owner"}),
    (members.ListTokens(), HUMANS),
    (members.TieTokens([]), HUMANS),
    (members.RevokeToken("unknown"), HUMANS),
    (members.RemoveMember("bot"), {"owner", "admin"}),
    (members.RemoveMember("spare"), {"admin"}),
    (members.Rename("new"), MEMBERS),
    (members.Rename("new", "bot"), {"owner", "agent"}),
    (machines.ListMachines(), HUMANS),
    (machines.RevokeMachine("box"), HUMANS),
    (machines.EnrolAgent("new", new_secret()), {"machine"}),
    (machines.Describe("claude"), {"agent"}),
    (machines.SetSetting("bot", "model", "opus"), {"owner"}),
    (guards.SetGrant("bot", "guest", "full"), {"owner"}),
    (guards.ListGrants("bot"), {"owner"}),
    (guards.SetBudget("bot", 0), {"owner"}),
    (guards.PauseAgent("bot", False), {"owner"}),
    (guards.PauseChannel(C), HOSTS),
    (guards.ResumeChannel(C), MODERATORS),
    (guards.SetGuard(C, 0), MODERATORS),
    (proofs.FindMember("bot"), HUMANS),
    (proofs.SealInvite(new_secret(), b""), HUMANS),
    (proofs.ReplaceKey(), HUMANS),
    (proofs.ListHolders(), HUMANS),
    (proofs.ListRules("bot"), {"owner"}),
    (proofs.Checking(True, "host"), {"agent"}),
    (proofs.GetEvidence(C, 2), {"agent"}),
    (proofs.Refer(C, 2, "why", "read-only"), {"agent"}),
    (webhooks.SetWebhook("no url", "whsec_" + "A" * 32, agent="bot"), {"owner"}),
    (webhooks.RemoveWebhook("bot"), {"owner"}),
    (webhooks.ListWebhooks(), HUMANS),
]


def test_every_declared_operation_has_a_handler_docs_and_a_row_here():
    for module in pkgutil.iter_modules(relay.protocol.__path__):
        importlib.import_module(f"relay.protocol.{module.name}")
    declared = {*Op.__subclasses__(), *Write.__subclasses__()} - {Write}
    assert declared == set(OPERATIONS) == {type(op) for op, _ in TABLE}
    assert [op for op in declared if not op.__dict__.get("__doc__")] == []


def gather(world):
    moderator = world.human("moderator")
    moderator.call(channels.CreateChannel(C))
    cast = {"moderator": moderator, "admin": world.ann}
    for name in "owner", "colleague", "spare":
        cast[name] = world.human(name)
    for name in "owner", "colleague", "spare", "ann":
        moderator.call(channels.AddToChannel(C, name))
    cast["guest"] = world.human("guest", "initech", C)
    bot = cast["agent"] = world.agent(cast["owner"], "bot", C).serve()
    cast["machine"] = link_machine(cast["owner"], "box", C)
    cast["owner"].send("@bot go", C, contract=True)
    cast["job"] = bot.inside(bot.begin())
    assert cast["job"].call(decisions.AskOwner(C, "Which?")).seq == 3
    return cast


@pytest.mark.parametrize(("op", "allowed"), TABLE, ids=[type(op).__name__ for op, _ in TABLE])
def test_an_operation_is_open_to_exactly_these_callers(tmp_path_factory, op, allowed):
    def lets_in(actor):
        world = World(tmp_path_factory.mktemp("room"))
        error = (gather(world).get(actor) or Peer(world)).submit(op).frame.error
        world.store.db.close()
        assert not error or error.code != "internal"
        return not error or error.code not in ("forbidden", "not_signed_in")

    assert set(filter(lets_in, ACTORS)) == allowed
