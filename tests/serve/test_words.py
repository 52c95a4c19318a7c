"""No word of an answer is lost, and no token of ours strays into one."""

import asyncio
import base64
import json
import re

import pytest

from relay.protocol.mailbox import Reply, Wait
from relay.transport import transfer
from runner.serve.turn.prompt import without_decline
from tests.harness.claude.test_steps import PIXEL
from tests.serve.machines import ask, request
from tests.serve.test_models import turns
from tests.support import eventually


@pytest.mark.parametrize(
    ("said", "posted"),
    [
        ("NO_REPLY", ""),
        (" **NO_REPLY**.\r\n", ""),
        ("All done.\n\nNO_REPLY", "All done."),
        ("All done.\r\n\r\n`NO_REPLY`\r\n", "All done."),
        ("NO_REPLY\n\nBut the test fails.", "But the test fails."),
        ("All done. NO_REPLY", "All done."),
        ("The constant is NO_REPLY", "The constant is NO_REPLY"),
        ("```\nNO_REPLY\n```", "```\nNO_REPLY\n```"),
        ("    indented\n", "    indented\n"),
    ],
)
def test_the_token_that_declines_is_never_posted(said, posted):
    assert without_decline(said) == posted


@pytest.fixture
async def machine(machines, team, cli_env):
    machine = await machines(team.bob, **cli_env)
    await machine.serve("--runner", "claude")
    return machine


async def test_an_attachments_path_stays_good_for_the_whole_session(ann, machine, mock):
    file = await ann.run(transfer.upload("log.txt", b"segfault at 3"))
    first = await ask(ann, "look", files=[file])
    (path,) = set(re.findall(r"/[\w./-]+/log\.txt", turns(mock)[-1]))

    for place in {"reply_to": first.answer_seq}, {}:  # a new thread takes the session over
        assert "segfault at 3" in (await ask(ann, f"[[read {path}]]", **place)).answer


async def test_an_attached_picture_is_shown_once_whatever_its_name(ann, machine, mock):
    picture = await ann.run(transfer.upload("shot.jpg", base64.b64decode(PIXEL)))
    text = await ann.run(transfer.upload("notes.png", b"no picture"))
    first = await ask(ann, "look", files=[picture, text])
    await ask(ann, "and now?", reply_to=first.answer_seq)

    assert re.findall(r'"media_type": "(\S+)"', turns(mock)[-1]) == ["image/png"]


async def test_a_resumed_turn_is_told_that_an_answer_is_a_blocker(ann, machine, team, mock):
    send = {"text": "migrate", "to": ["api"], "contract": True}
    await request(ann, f"[[tool mcp__party__send {json.dumps(send)} ]]")
    contract = (await team.api.call(Wait())).message
    await team.api.call(Reply("general", contract.seq, "Here is what I found.", blocker=True))

    told = f"{contract.seq} is a contract, and api@acme reports a blocker"
    told += ": give your verdict with `work` action=close to=api@acme."
    assert await asyncio.to_thread(eventually, lambda: told in "".join(turns(mock)))


async def test_one_bad_turn_does_not_spoil_the_next(ann, machine, mock):
    refused = await ask(ann, "[[refuse]]")
    assert (refused.state, refused.reason) == ("failed", "provider_refused")
    assert "flagged" in refused.detail
    assert (await ask(ann, "[[run echo quince | tr a-z A-Z >&2; exit 1]]")).state == "replied"
    assert "safety classifier" not in turns(mock)[-1]

    mock.poison = "tool_use_id"  # which only that session holds
    assert (await ask(ann, "[[say fine]]")).answer.startswith("fine")
    assert (await ask(ann, "[[say still]]")).answer == "still"


async def test_a_compacted_session_is_told_the_charter_again(ann, machines, team, cli_env, mock):
    early = "CLAUDE_AUTOCOMPACT_PCT_OVERRIDE"
    machine = await machines(team.bob, **cli_env, **{early: "0.001"})
    await machine.serve("--runner", "claude", "--env", early)
    for _ in range(4):
        await ask(ann, "hello")

    newest = json.dumps(mock.requests[-1]["body"]["messages"])
    assert "This replaces your earlier introduction" in newest and "To hand work" in newest
