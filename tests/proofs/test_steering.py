"""Whoever controls the relay can neither steer a turn nor read what it does."""

import asyncio
import json

import msgspec

from relay.protocol.chat import History
from relay.protocol.work import Why
from tests.serve.machines import outcome, request
from tests.support import PATIENCE


async def test_a_turn_takes_only_proved_steers_once_and_shows_the_relay_no_step(
    liar, machines, team, ann, cli_env, mock
):
    machine = await machines(team.bob.token, **cli_env)
    await machine.serve("--runner", "claude")
    (machine.workspace / "notes").write_text("a private output")
    wait = "until test -e go; do sleep 0.05; done"
    seq = await request(ann, f"[[steps run cat notes ;; run {wait} ;; say done]]")
    job = await liar.next_job("bob")
    await ann.until(Why("general", seq), lambda found: wait in (found[0].activity or ""))
    reports = asyncio.Queue()

    def note(call):
        reports.put_nowait(call["do"]["taken"])
        return None if call["do"]["delivery"] > 1000 else NotImplemented

    async def is_taken(sent, delivery, **changes):
        (message,) = (await team.bob.call(History("general", sent.seq - 1, limit=1))).messages
        steer = job | {"delivery": delivery, "request": msgspec.to_builtins(message) | changes}
        lease = {"delivery": job["delivery"], "fence": job["fence"]}
        await liar.tell("bob", type="steered", steer=steer, now=True, **lease)
        return await asyncio.wait_for(reports.get(), PATIENCE)

    liar.answer["report_steer"] = note
    queued = await ann.send("general", "for later", to=["bob"], reply_to=seq)
    assert not await is_taken(queued, 1001)
    assert not await is_taken(queued, 1002, body="forged", proof=None)

    steer = await ann.steer("general", seq, f"turn left [[run {wait}]]", now=True)
    assert await asyncio.wait_for(reports.get(), PATIENCE)
    assert not await is_taken(steer, 1003, seq=steer.seq + 50)
    liar.withhold = True
    (machine.workspace / "go").touch()
    await outcome(ann, seq)

    heard = json.dumps([one["body"] for one in mock.requests if one["body"]][-1])
    assert heard.count("turn left") == 1 and "for later" not in heard and "forged" not in heard
    assert "a private output" in [step.text async for step in ann.steps("general", seq)]
    assert not [secret for secret in (b"private output", b"test -e go") if secret in liar.received]
