"""Running a turn with `--runner command`."""

import json
import os
from pathlib import Path

import pytest

from relay.protocol.channels import GetCharter, SetCharter, SetRole
from relay.protocol.decisions import Decide, ListDecisions
from relay.protocol.guards import SetGrant
from relay.protocol.members import AddAgent
from relay.protocol.session import new_secret
from relay.protocol.work import Cancel, Why
from relay.rules.charter import END, START
from relay.transport import transfer
from tests.serve.machines import SHELL, ask, gone, messages, outcome, request

CAT = ("--runner", "command", "--", "cat")


@pytest.mark.parametrize(
    "body",
    [
        "`echo x` $(echo y) 'a' \"b\"\n\n  indented\\n",
        "/compact -rf @/etc/hostname",
        "界" * (200 * 1024 // 3),
    ],
    ids=["shell", "command", "200 KiB"],
)
async def test_a_request_reaches_the_command_exactly_as_sent(ann, machine, body):
    await machine.serve(*CAT)

    answer = await ask(ann, body)

    assert (answer.state, answer.answer, answer.attempts) == ("replied", body, 1)


async def test_no_output_acknowledges(ann, machine):
    await machine.serve()

    assert (await ask(ann, "true")).state == "acknowledged"


async def test_a_failure_tells_the_asker_only_the_last_line_of_standard_error(ann, machine):
    served = await machine.serve()

    flood = "head -c 1048576 /dev/zero | tr '\\0' x"
    answer = await ask(ann, f"({flood}; echo KEY=1; echo no disk; echo) >&2; exit 3")

    assert (answer.state, answer.reason) == ("failed", "command_failed")
    assert answer.detail == "no disk"
    await served.logs("failed")
    assert "no disk" not in served.log


async def test_exit_75_is_tried_again(ann, machine):
    await machine.serve()

    answer = await ask(ann, "test -e tried && echo now || { touch tried; exit 75; }")

    assert (answer.answer, answer.attempts) == ("now", 2)


async def test_an_answer_over_the_limit_is_attached_whole(ann, machine):
    await machine.serve()

    answer = await ask(ann, "yes 界 | head -n 400000 | tr -d '\\n'")

    assert "\ufffd" not in answer.answer
    (file,) = answer.attachments
    whole = await ann.run(transfer.download("general", answer.answer_seq, 0, file))
    assert whole.decode() == "界" * 400_000


async def test_the_environment_and_context_describe_the_job(ann, machines, team):
    machine = await machines(team.bob, MINE="passed", SECRET="kept")
    await machine.serve("--env", "MINE", *SHELL)
    charter = await ann.call(GetCharter("general"))
    await ann.call(SetCharter("general", "Be kind.", charter.revision))
    first = await ann.send("general", "the build is red")

    script = 'echo "$PARTY_CHANNEL $PARTY_SEQ $PARTY_FROM $PARTY_TURN $MINE $SECRET$PWD"'
    answer = await ask(ann, f'{script}; cat "$PARTY_CONTEXT"', reply_to=first.seq)

    line, context = answer.answer.split("\n", 1)
    assert line == f"general {answer.seq} ann@acme 1 passed {machine.workspace}"
    context = json.loads(context)
    assert context["thread"][0]["body"] == "the build is red"
    assert "Be kind." in context["charter"]
    assert context["prompt"].endswith(context["request"]["body"])


async def test_attachments_are_files_for_the_length_of_the_turn(ann, machine):
    await machine.serve()
    files = [await ann.run(transfer.upload("日志.txt", text)) for text in (b"one", b"two")]
    show = "import json,os\nfor p in json.load(open(os.environ['PARTY_CONTEXT']))['attachments']:"

    answer = await ask(ann, f'python -c "{show} print(p, open(p).read())"', files=files)

    paths, texts = zip(*map(str.split, answer.answer.splitlines()), strict=True)
    assert [Path(path).name for path in paths] == ["日志.txt", "日志-2.txt"]
    assert texts == ("one", "two")
    assert not Path(paths[0]).parent.exists()


async def test_party_inside_a_job_acts_as_that_job(ann, machines):
    machine = await machines(ann)
    await machine.serve("--name", "bob", *SHELL)

    answer = await ask(ann, "party send progress >/dev/null; party who --as ann 2>&1; true")

    assert "acts only as that job" in answer.answer
    assert [m.sender for m in await messages(ann) if m.body == "progress"] == ["bob@acme"]


async def test_a_question_to_the_owner_parks_the_turn_and_the_answer_resumes_it(ann, machine):
    script = """
        if [ $PARTY_TURN = 2 ]; then echo "going with $(cat)"; exit; fi
        [ "$(cat)" = other ] && echo free || party decision ask Colour? --option red >/dev/null
    """
    await machine.serve("--runner", "command", "--", "sh", "-c", script)
    seq = await request(ann, "paint it")
    await ann.until_state(seq, "waiting_owner")
    assert (await ask(ann, "other")).answer == "free"

    (decision,) = await ann.call(ListDecisions())
    await ann.call(Decide("general", decision.seq, "red"))

    assert (await outcome(ann, seq)).answer == "going with red"


@pytest.mark.parametrize("how", ["cancel", "timeout", "kill"])
async def test_a_stopped_turn_takes_its_grandchild_with_it(ann, machine, gates, how):
    child, grandchild = gates(), gates()
    served = await machine.serve("--turn-timeout", 2 if how == "timeout" else 600, *SHELL)
    seq = await request(ann, f"sh -c '{grandchild.script}' & {child.script}")
    pids = [await child.reached(), await grandchild.reached()]

    if how == "cancel":
        await ann.call(Cancel("general", seq))
    elif how == "kill":
        await served.kill()

    for pid in pids:
        await gone(pid)
    if how != "kill":
        ended = await outcome(ann, seq)
        assert ended.state == "cancelled" if how == "cancel" else ended.reason == "timeout"
        assert (await ask(ann, "echo next")).answer == "next"


async def test_no_token_or_request_is_in_any_arguments_or_in_the_log(ann, machine, gate, team):
    served = await machine.serve()
    seq = await request(ann, f"cat $PARTY_JOB > job; {gate.script} # \x1b[2J sesame-{os.getpid()}")
    await gate.reached()
    secrets = [team.bob.token, json.loads((machine.workspace / "job").read_text())["token"]]

    seen = "".join(map(arguments, Path("/proc").glob("[0-9]*")))
    gate.open()
    await outcome(ann, seq)
    await served.logs("acknowledged")

    assert "serve" in seen
    for secret in *secrets, f"sesame-{os.getpid()}":
        assert secret not in seen + served.log


def arguments(process):
    try:
        return (process / "cmdline").read_text(errors="replace")
    except OSError:
        return ""


async def test_the_room_sees_what_a_turn_is_doing(ann, machine, gate):
    await machine.serve()
    seq = await request(ann, f"echo status: compiling >&2; {gate.script}")

    await ann.until(Why("general", seq), lambda stories: stories[0].activity == "compiling")


async def prompt_for(ann, **options):
    answer = await ask(ann, 'cat "$PARTY_CONTEXT"', **options)
    return json.loads(answer.answer)["prompt"]


@pytest.mark.parametrize("markers", ["", f"{START}\n{END}\n"], ids=["plain", "with a table"])
async def test_the_prompt_says_who_does_what_whatever_the_charter(ann, machine, markers):
    await machine.serve()
    await ann.call(SetRole("general", "api", "owns the API"))
    await ann.call(SetCharter("general", f"Be kind.\n{markers}Be brief.", 99))

    prompt = await prompt_for(ann)

    assert "\napi@acme, agent of acme:ann, owns the API\n" in prompt
    assert "Be kind." in prompt and "Be brief." in prompt
    assert "ap:division" not in prompt


async def test_in_a_crowd_the_prompt_names_those_who_have_a_role(ann, machine):
    await machine.serve()
    for number in range(60):
        await ann.call(AddAgent("general", f"idle-{number}", new_secret()))
    await ann.call(AddAgent("general", "dba", new_secret(), "owns the database"))

    assert "dba@acme, agent of acme:ann, owns the database" in await prompt_for(ann)


async def test_the_prompt_says_that_a_request_is_a_contract_and_when_it_is_due(ann, machine):
    await machine.serve()

    assert "from ann@acme, in a new thread:\n" in await prompt_for(ann)
    assert "new thread, a contract (if you cannot" in await prompt_for(ann, contract=True)
    assert "a contract due 2096-10-02T07:06:40.000Z (" in await prompt_for(ann, due=4e9)


async def test_a_served_turn_returns_a_blocker_by_saying_so_first(ann, machine):
    await machine.serve(*CAT)

    stuck = await ask(ann, "**BLOCKED**: no access to staging", contract=True)
    done = await ask(ann, "Done, and nothing is BLOCKED.", contract=True)

    assert (stuck.contract.blocker, done.contract.blocker) == (True, False)


async def test_a_resumed_command_reads_the_whole_of_a_long_answer(ann, machines, team, machine):
    await (await machines(team.api)).serve("--runner", "command", "--", "printf", "%0300000d")
    count = 'test "$PARTY_TURN" = 1 && echo "@api go" || wc -c'
    await machine.serve("--runner", "command", "--", "sh", "-c", count)

    assert (await ask(ann, "go")).answer == "300000"


@pytest.mark.parametrize("own", [True, False], ids=["the owner", "a colleague"])
async def test_only_the_owners_request_is_told_of_a_path_on_the_machine(team, machine, own):
    asker = team.ann if own else await team.relay.human("sam")
    if not own:
        await team.ann.call(SetGrant("bob", "sam", "workspace-write"))
    script = machine.workspace / "merger-plan.sh"
    script.write_text("#!/bin/sh\n")
    script.chmod(0o755)
    served = await machine.serve("--runner", "command", "--", script)
    script.unlink()

    seq = await request(asker, "go")
    (story,) = await asker.until(Why("general", seq), lambda stories: stories[0].detail)

    assert (script.name in story.story) is own
    if not own:
        await served.logs(f"not shown to the asker: Cannot start {script}")
