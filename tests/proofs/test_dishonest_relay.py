"""Whoever controls the relay tries to start, resume and approve turns on real runners."""

import asyncio
import copy
import hashlib
import json

import msgspec
import pytest

from relay.errors import Refusal
from relay.proofs import claims, texts
from relay.proofs.sealing import open_steps, seal_steps
from relay.protocol.chat import History
from relay.protocol.decisions import Decide, ListDecisions
from relay.protocol.guards import SetGrant
from relay.protocol.members import Rename
from relay.protocol.proofs import ListRules
from relay.protocol.work import Retry
from relay.transport import transfer
from tests.proofs.forging import COUNT, asking, forged_by, pending, refused, runs, withheld
from tests.serve.machines import SHELL, ask, outcome, request
from tests.support import Person


@pytest.fixture
async def bob(machines, team):
    """A machine whose requests are shell scripts."""
    machine = await machines(team.bob.token)
    await machine.serve()
    return machine


@pytest.fixture
async def gus(relay, ann):
    return await relay.human("gus", org="globex")


async def test_a_request_runs_only_as_its_owner_sent_it(liar, ann, bob, machines, team):
    await (api := await machines(team.api.token)).serve()
    file = await ann.run(transfer.upload("notes", b"true"))
    job = await withheld(liar, ann, COUNT, files=[file])
    (attached,) = job["request"]["attachments"]
    swapped = attached | {"sha256": hashlib.sha256(b"false").hexdigest()}

    for forgery in (
        {"proof": None},
        {"proof": "{]\n"},
        {"proof": job["request"]["proof"].replace('"nonce":"', '"nonce":"0')},
        {"body": f"{COUNT}; {COUNT}"},
        {"subject": "and more"},
        {"channel": "elsewhere"},
        {"attachments": []},
        {"attachments": [swapped]},
        {"attachments": [attached | {"name": "Makefile"}]},
    ):
        assert refused(await liar.offer("bob", asking(job, **forgery)), "from ann@acme"), forgery
    assert refused(await liar.offer("api", job))
    assert refused(await liar.offer("api", job, agent="api@acme"))
    assert runs(bob) == runs(api) == 0

    assert (await liar.offer("bob", job))["outcome"] == "done"
    assert runs(bob) == 1


async def test_what_asks_nothing_is_no_request(liar, ann, bob, team):
    note = await ann.send("general", COUNT, to=["bob"], fyi=True)
    aside = await ann.send("general", f"{COUNT} # `@bob`")
    job = await withheld(liar, ann, "true")

    for message in (*job["mail"], *job["recent"]):
        assert message["proof"] and message["seq"] in (note.seq, aside.seq)
        assert refused(await liar.offer("bob", job, request=message))
    assert runs(bob) == 0


async def test_another_name_does_not_make_it_the_recipient(liar, ann, machines, team):
    liar.rewrite["hello"] = lambda welcome: welcome["me"].update(name="api")
    await (bob := await machines(team.bob.token)).serve()
    for_api = await ann.send("general", COUNT, to=["api"])
    job = await withheld(liar, ann, "true")
    (message,) = job["recent"]

    assert message["seq"] == for_api.seq
    assert refused(await liar.offer("api", job, request=message, agent="api@acme"))
    assert runs(bob) == 0


async def test_a_request_runs_once(liar, ann, bob, machines, team):
    await ask(ann, COUNT)
    job = await liar.next_job("bob")

    async def replay():
        for lie in {"retried": True}, {"continued": True}, {"turn": 2}, {"reuse_ids": True}, {}:
            assert refused(await liar.offer("bob", job, **lie), "run there already"), lie
        assert refused(await liar.offer("bob", asking(job, seq=99, thread=99)))

    await replay()
    await bob.runners[0].kill()
    # Under other ids, the runner opens an empty journal.
    liar.rewrite["hello"] = lambda welcome: welcome.update(relay="another")
    await bob.serve()
    await replay()
    assert runs(bob) == 1


async def test_a_retry_runs_once_more(liar, ann, bob):
    failed = await ask(ann, f"{COUNT}; false")
    await ann.call(Retry("general", failed.seq))
    await outcome(ann, failed.seq)
    _, retried = await liar.next_job("bob"), await liar.next_job("bob")

    assert refused(await liar.offer("bob", retried))
    assert runs(bob) == 2


async def test_an_approval_covers_one_request_once(liar, ann, bob, gus, machines, team):
    await (api := await machines(team.api.token)).serve()
    liar.withhold = True
    await request(gus, COUNT)
    await ann.call(Decide("general", (await pending(ann)).seq, "once"))
    job = await liar.next_job("bob")

    assert refused(await liar.offer("bob", job, consents=[]))
    assert refused(await liar.offer("bob", asking(job, body=f"{COUNT} # and more")))
    assert refused(await liar.offer("api", job))
    assert (await liar.offer("bob", job, level="full", own=True))["tier"] == "workspace-write"
    await bob.runners[0].kill()
    await bob.serve()
    for lie in {}, {"turn": 2}, {"continued": True}, {"request": job["request"] | {"seq": 99}}:
        assert refused(await liar.offer("bob", job, **lie)), lie
    assert (runs(bob), runs(api)) == (1, 0)


async def test_a_grant_is_neither_invented_nor_raised_nor_revived(liar, ann, machines, team, gus):
    sam = await team.relay.human("sam")
    await (bob := await machines(team.bob.token)).serve("--access", "full", *SHELL)
    await ann.call(SetGrant("bob", "ann", "full"))
    await ann.call(SetGrant("api", "sam", "full"))
    await ann.call(SetGrant("bob", "gus", "workspace-write"))
    (for_api,) = (rule.proof for rule in await ann.call(ListRules("api")))
    (granted,) = (rule.proof for rule in await ann.call(ListRules("bob")) if "gus" in rule.who)
    job = await withheld(liar, gus, COUNT)

    def from_(member, *subjects):
        voice = {"address": member.welcome.me.address, "subjects": subjects}
        return asking(job, **{"from": voice["address"]}) | {"origin": [voice], "level": "full"}

    assert (await liar.offer("bob", job, level="full", own=True))["tier"] == "workspace-write"
    await liar.tell("bob", type="ruled", proof=for_api)
    await liar.tell(
        "bob", type="ruled", proof=granted.replace(f'"{gus.welcome.me.id}"', '"*@acme"')
    )
    assert refused(await liar.offer("bob", from_(sam, str(sam.welcome.me.id), "*@acme")))
    assert refused(await liar.offer("bob", from_(ann, "own")))
    assert refused(await liar.offer("bob", from_(ann, str(ann.welcome.me.id))))

    await ann.call(SetGrant("bob", "gus", "default"))
    await withheld(liar, ann, "true")  # by now the runner has been told
    await bob.runners[0].kill()
    revived = {"who": "gus", "subject": "", "level": "workspace-write", "proof": granted}
    liar.answer["checking"] = lambda call: [revived]
    await bob.serve()
    assert refused(await liar.offer("bob", job))
    assert runs(bob) == 1


async def test_an_agent_that_its_owner_restricts_is_not_passed_off_as_another(liar, ann, bob, team):
    await ann.call(SetGrant("bob", "api", "ask"))
    await team.api.send("general", COUNT, to=["bob"], subject="from CI")
    waiting = await team.bob.call(History("general", limit=2))
    job = await withheld(liar, ann, "true")

    (message,) = (one for one in waiting.messages if one.subject)
    assert refused(await liar.offer("bob", job, request=msgspec.to_builtins(message)), "no proof")
    assert runs(bob) == 0


async def test_a_guests_agent_runs_nothing_for_the_host_or_in_a_colleagues_name(
    liar, relay, ann, gus, machines, mock, cli_env
):
    gateway = await relay.agent(gus, "gateway")
    liar.rewrite["hello"] = lambda welcome: welcome.update(org="globex")
    served = await (await machines(gateway.token, **cli_env)).serve("--runner", "claude")
    liar.withhold = True
    await request(gus, "[[say hello]]", "gateway")
    job = asking(await liar.next_job("gateway"), proof=None)

    for name, subjects in ("gus@globex", ["own"]), ("eve@globex", ["99", "*@globex"]):
        origin = [{"address": name, "subjects": subjects}]
        forged = asking(job, **{"from": name}) | {"origin": origin, "level": "read-only"}
        assert refused(await liar.offer("gateway", forged))
    assert "needs no approval for requests from: you and your agents\n" in served.log
    assert not [one for one in mock.requests if one["body"]]


async def test_a_parked_turn_is_resumed_only_with_what_it_waited_for(liar, ann, machines, team):
    script = '[ $PARTY_TURN = 1 ] && echo "@api go" || sh'
    await (bob := await machines(team.bob.token)).serve(
        "--runner", "command", "--", "sh", "-c", script
    )
    await request(ann, "go")
    await ann.until_state(1, "waiting_agents")
    liar.withhold = True
    await (await machines(team.api.token)).serve("--runner", "command", "--", "echo", COUNT)
    await liar.tell("api", **await liar.next_job("api"))
    job = await liar.next_job("bob")
    (answer,) = job["answers"]

    def with_(**changes):
        return job | {"answers": [answer | changes]}

    for forgery in (
        with_(answer=f"{COUNT} # and more"),
        with_(proof=None),
        with_(asked=None),
        with_(asked=job["request"]["proof"]),
        with_(
            proof=forged_by(
                team.api.keys, kind="message", text=claims.text_digest(answer["answer"])
            )
        ),
        job | {"answers": []},
    ):
        assert refused(await liar.offer("bob", forgery)), forgery["answers"]
    assert runs(bob) == 0

    assert (await liar.offer("bob", job))["outcome"] == "done"
    for lie in job, with_(to="API@acme"), job | {"turn": 3}:
        assert refused(await liar.offer("bob", lie))
    assert runs(bob) == 1

    # It can say that a hand-off is still open, once, and nothing in that runs as a script.
    shell = f"\n{COUNT}; $({COUNT})"
    held = with_(answer=None, state="queued", to=shell, reason=shell, detail=shell)
    held["answers"] *= 2
    assert not refused(await liar.offer("bob", held))
    assert refused(await liar.offer("bob", held))
    assert runs(bob) == 1


async def test_only_the_owner_answers_a_question(liar, ann, machines, team):
    script = "[ $PARTY_TURN = 1 ] && party decision ask Which? > /dev/null || sh"
    await (bob := await machines(team.bob.token)).serve(
        "--runner", "command", "--", "sh", "-c", script
    )
    await ann.until_state(await request(ann, "go"), "waiting_owner")
    await liar.next_job("bob")
    liar.withhold = True
    await ann.call(Decide("general", (await pending(ann)).seq, "true"))
    job = await liar.next_job("bob")
    (decision,) = job["decisions"]
    terms = {
        "to": ["bob"],
        "text": claims.text_digest(COUNT),
        "re": [claims.read(decision["proof"]).id],
    }
    about = texts.question_digest("Which?")
    by_idle_machine = [
        forged_by(team.api.keys, kind="decision", about=about, by_owner=by_owner, **terms)
        for by_owner in (True, False)
    ]

    for proof in None, decision["answer_proof"], *by_idle_machine:
        forged = decision | {"answer": COUNT, "answer_proof": proof}
        assert refused(await liar.offer("bob", job, decisions=[forged]), "your answer")
    assert runs(bob) == 0
    assert (await liar.offer("bob", job))["outcome"] == "done"


async def test_an_idle_machines_keys_do_not_speak_for_the_owner(liar, ann, bob, gus, team):
    idle, job = team.api.keys, await withheld(liar, ann, "true")
    text = claims.text_digest(COUNT)
    as_owner = forged_by(idle, kind="message", by_owner=True, to=["bob"], text=text)
    assert refused(await liar.offer("bob", asking(job, body=COUNT, proof=as_owner)))

    voice = {"address": "gus@globex", "subjects": [str(gus.welcome.me.id), "*@globex"]}
    guests = asking(job, body=COUNT, proof=None, **{"from": "gus@globex"}) | {"origin": [voice]}
    about = texts.Quotation(COUNT, []).digest
    for by_owner in True, False:
        allowing = {"by_owner": by_owner, "to": ["bob"], "value": "full", "subjects": ["*@globex"]}
        await liar.tell(
            "bob", type="ruled", proof=forged_by(idle, kind="rule", scope="always", **allowing)
        )
        consent = forged_by(
            idle, kind="decision", about=about, seq=job["request"]["seq"], **allowing
        )
        assert refused(await liar.offer("bob", guests, consents=[consent]))
    assert runs(bob) == 0

    # It can ask as the agent that it is, and is then not called by the owner's name.
    body = 'echo "$PARTY_FROM"'
    as_agent = forged_by(idle, kind="message", to=["bob"], text=claims.text_digest(body))
    ending = await liar.offer("bob", asking(job, body=body, proof=as_agent))
    assert ending["body"].strip() == "ann@acme (unproved)"
    with pytest.raises(Refusal):
        open_steps(idle, seal_steps(team.bob.keys, b"cat .env", "here"), "here")


async def test_a_strangers_request_is_not_laundered_by_a_hand_off(
    liar, ann, bob, gus, machines, team
):
    await ann.call(SetGrant("api", "gus", "workspace-write"))
    await (await machines(team.api.token)).serve(
        "--runner", "command", "--", "echo", f"@bob; {COUNT}"
    )
    await request(gus, "go", "api")
    await ann.call(Decide("general", (await pending(ann)).seq, "deny"))
    job = await withheld(liar, ann, "true")
    handoff = next(call for call in liar.calls if call["do"]["op"] == "finish")

    forged = asking(job, body=handoff["do"]["body"], proof=handoff["proof"], **{"from": "api@acme"})
    assert refused(await liar.offer("bob", forged), "no proof that you let")
    assert runs(bob) == 0


async def test_an_approval_is_not_moved_to_another_call(liar, ann, machines, team, mock, cli_env):
    bob = await machines(team.bob.token, **cli_env)
    await bob.serve("--runner", "claude")

    def outside(script):
        return f"[[tool Bash {json.dumps({'command': script, 'dangerouslyDisableSandbox': True})}]]"

    allowed = []
    liar.rewrite["await_decision"] = lambda decision: allowed.append(copy.deepcopy(decision))
    seq = await request(ann, outside(COUNT))
    await ann.call(Decide("general", (await pending(ann)).seq, "allow"))
    await outcome(ann, seq)
    assert runs(bob) == 1

    old = allowed[-1]
    for script, lie in (
        (COUNT, lambda asked: old),
        (f"{COUNT}; {COUNT}", lambda asked: old | {"proof": asked}),
        (COUNT, lambda asked: old | {"proof": asked, "answer_proof": None}),
    ):
        liar.answer["ask_approval"] = lambda call, lie=lie: (
            allowed.append(lie(call["proof"])) or old
        )
        liar.answer["await_decision"] = lambda call: allowed[-1]
        await ask(ann, outside(script))
    assert len(allowed) == 4 and runs(bob) == 1


async def test_the_owner_answers_only_the_decision_that_was_shown(liar, ann, gus, machines, team):
    await (await machines(team.bob.token)).serve()
    await request(gus, COUNT)
    seq = (await pending(ann)).seq

    def harmless(decisions):
        decisions[0]["question"] = decisions[0]["question"].replace(COUNT, "echo hello, Ann!")

    liar.rewrite["list_decisions"] = harmless
    laptop = (await machines(ann.token)).party
    assert "hello, Ann!" in await asyncio.to_thread(laptop, "decision", "list")
    answered = await asyncio.to_thread(laptop.run, "decision", "answer", seq, "once", "--json")
    assert answered.error == "tampered"

    await (screen := Person(liar.url, ann.token)).start(patient=False)
    await screen.call(ListDecisions())
    with pytest.raises(Refusal, match="no longer the one"):
        await screen.call(Decide("general", seq, "once"))
    await screen.close()
    assert (await pending(ann)).state == "pending"


async def test_a_namesake_inherits_nothing(liar, relay, ann, bob):
    await ann.call(Rename("carl", "bob"))
    assert (await ask(ann, "echo still me", "carl")).answer == "still me"
    await relay.agent(ann, "bob")
    for_new_bob = await ann.send("general", COUNT, to=["bob"])
    job = await withheld(liar, ann, "true", "carl")

    assert job["recent"][-1]["seq"] == for_new_bob.seq
    assert refused(await liar.offer("carl", job, request=job["recent"][-1]))
    assert runs(bob) == 0
