import json
import os

import pytest

from relay import limits
from relay.protocol.chat import Send
from relay.protocol.events import Job
from relay.protocol.mailbox import Read
from relay.protocol.serving import Begin, Finish, Serve
from relay.protocol.session import new_secret
from relay.transport import transfer
from tests.mcp.support import id_in, seq_in


async def attach(person, name, data, text="see this"):
    file = await person.run(transfer.upload(name, data))
    return await person.call(Send("general", text, files=[file]))


async def test_a_project_file_is_attached_read_and_saved(bob, machine):
    (machine.project / "logs").mkdir()
    (machine.project / "logs/错误.log").write_bytes(b"\xef\xbb\xbfboom\r\n")
    sent = id_in(await bob("send", text="look", attach=["logs/错误.log"]))

    assert 'file 1: "错误.log" 9 bytes' in await bob("read", id=sent)
    assert await bob("read", id=sent, file=1) == "> boom"
    saved = await bob("read", id=sent, save=True)
    path = machine.project / json.loads(saved.removeprefix("Saved "))
    assert path.read_bytes() == b"\xef\xbb\xbfboom\r\n"
    assert await bob("read", id=sent, save=True) == saved

    path.write_text("my notes")
    assert "was changed" in await bob.refused("read", id=sent, save=True)
    assert path.read_text() == "my notes"


async def test_only_plain_files_of_the_project_can_be_attached(bob, machine):
    project = machine.project
    (machine.root / "diary").write_text("private")
    (project / "link").symlink_to(machine.root / "diary")
    (project / "up").symlink_to(machine.root)
    (project / ".ENV").write_text("KEY=1")
    (project / "notes").symlink_to(".ENV")
    os.mkfifo(project / "pipe")
    with (project / "huge").open("wb") as huge:
        huge.truncate(limits.ATTACHMENT + 1)

    for path, cause in {
        "../diary": "outside the project",
        str(machine.home / "identities.json"): "outside the project",
        "link": "outside the project",
        "up/diary": "outside the project",
        ".ENV": "secrets",
        "notes": "secrets",
        "pipe": "not a file",
        ".": "not a file",
        "huge": "25 MiB",
        "missing": "No such file",
        "a\0b": "embedded null",
    }.items():
        assert cause in await bob.refused("send", text="leak", attach=[path]), path
    assert "leak" not in await bob("read")


async def test_a_party_home_inside_the_project_stays_private(machine, team):
    machine.env["PARTY_HOME"] = str(machine.project / "state")
    machine.keep(team.relay, team.bob)
    (token,) = (machine.project / "state/tokens").iterdir()
    async with machine.wire("--as", "bob") as bob:
        assert "secrets" in await bob.refused("send", text="x", attach=[str(token)])


async def test_a_session_started_in_the_home_folder_has_no_project(machine, team):
    machine.keep(team.relay, team.bob)
    async with machine.wire("--as", "bob", env={"HOME": str(machine.project)}) as bob:
        assert "no project" in await bob.refused("send", text="x", attach=["anything"])


async def test_saving_never_leaves_the_project(bob, machine, team):
    sent = await attach(team.ann, "CLAUDE.md", b"\xff")
    (machine.project / "party-files").symlink_to(machine.root)
    before = set(machine.root.iterdir())

    assert "plain folder" in await bob.refused("read", id=sent.seq, save=True)
    assert set(machine.root.iterdir()) == before
    assert "Use save" in await bob.refused("read", id=sent.seq, file=1)


class Runner:
    """Holds bob as a runner does, and binds each of his turns to one job file."""

    def __init__(self, machine, team):
        self.machine, self.team = machine, team
        self.file = machine.root / "job"
        self.file.touch()

    async def begin(self, tier):
        self.job = await self.team.bob.next_event(Job)
        token = new_secret()
        await self.team.bob.call(Begin(self.job.delivery, self.job.fence, token, tier))
        bound = {"url": self.team.relay.url, "token": token, "channel": "general", "tier": tier}
        bound |= {"seq": self.job.request.seq, "workspace": str(self.machine.project)}
        self.file.write_text(json.dumps(bound))

    async def finish(self):
        self.file.write_text("")
        return await self.team.bob.call(Finish(self.job.delivery, self.job.fence, "done"))

    def tools(self, tier, hidden=()):
        env = {"PARTY_JOB": str(self.file), "PARTY_ACCESS": tier}
        return self.machine.wire(env=env | {"PARTY_HIDDEN": json.dumps(hidden, default=str)})


@pytest.fixture
async def runner(machine, team):
    machine.keep(team.relay, team.ann)
    await team.bob.call(Serve("home", "instance", "host", sandboxed=True))
    return Runner(machine, team)


async def test_a_turn_acts_as_its_job_and_as_nobody_between_turns(runner, team):
    async with runner.tools("workspace-write") as turn:
        assert "the turn has ended" in await turn.refused("send", text="too early")
        for _ in range(2):
            await team.ann.send("general", "@bob go")
            await runner.begin("workspace-write")
            sent = await turn("send", text="on it")
            assert (await team.ann.call(Read("general", seq_in(sent)))).sender == "bob@acme"
            await runner.finish()
            assert "the turn has ended" in await turn.refused("who")


async def test_every_tool_that_a_turn_is_offered_works_under_its_token(runner, team):
    asked = await team.ann.call(Send("general", "@bob go", contract=True))
    await runner.begin("read-only")
    async with runner.tools("read-only") as turn:
        listed = (await turn.request("tools/list"))["result"]["tools"]

        assert " ".join(one["name"] for one in listed) == "send read who ask_owner work wrapup"
        assert "> @bob go" in await turn("read", id=asked.seq)
        assert "> @bob go" in await turn("read", search="go")
        assert "api@acme" in await turn("who")
        assert "final text" in await turn("work", action="accept", id=asked.seq)
        assert "No wrap-up" in await turn("wrapup")
        assert "put the question in" in (await turn.refused("send", text="@bob hm")).lower()
        assert "End your turn" in await turn("send", text="@api help")
        assert "End your turn" in await turn("ask_owner", question="May I?")
        assert (await runner.finish()).state.startswith("waiting")


async def test_a_read_only_turn_reads_attachments_but_moves_no_file(runner, machine, team):
    (machine.project / "a.txt").write_text("a")
    sent = await attach(team.ann, "trace.txt", b"boom", "@bob why?")
    await runner.begin("read-only")
    async with runner.tools("read-only") as turn, runner.tools("full") as started_higher:
        assert "attach" not in json.dumps((await turn.request("tools/list"))["result"]["tools"][0])
        assert await turn("read", id=sent.seq, file=1) == "> boom"
        for server in turn, started_higher:
            assert "read-only" in await server.refused("send", text="x", attach=["a.txt"])
            assert "read-only" in await server.refused("read", id=sent.seq, save=True)


async def test_a_writing_turn_attaches_only_what_its_sandbox_shows(runner, machine, team):
    for name in "fix.patch", "servers.json":
        (machine.project / name).write_text(name)
    await team.ann.send("general", "@bob fix it")
    await runner.begin("workspace-write")
    async with runner.tools("workspace-write", [machine.project / "servers.json"]) as turn:
        sent = await turn("send", text="here", attach=["fix.patch"])

        assert (await team.ann.call(Read("general", seq_in(sent)))).attachments[0].size == 9
        assert "secrets" in await turn.refused("send", text="x", attach=["servers.json"])
        assert "outside" in await turn.refused("send", text="x", attach=[str(runner.file)])
