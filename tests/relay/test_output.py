"""What each reader is given, and that only a viewer can give it."""

import ast
import importlib
import pkgutil
from pathlib import Path

import msgspec

import relay.protocol
import relay.server
from relay.protocol.chat import History, Observe, Search, Send, Who
from relay.protocol.events import DeliveryChanged, MemberChanged
from relay.protocol.frames import Op
from relay.protocol.guards import SetGrant
from relay.protocol.mailbox import AwaitAnswers, Wait
from relay.protocol.serving import Renew
from relay.protocol.work import Why, Work

# Objects that hold no member's words, or hold them only inside an object that a viewer made.
WITHOUT_TEXT = {
    *("Answers", "Budget", "ChannelLeft", "CharterChanged", "Frame", "Grant", "Invitation"),
    *("Lease", "MemberLeft", "Overview", "Page", "Problem", "Serving", "Spending", "StopJob"),
    *("Token", "Wakeup", "Welcome", "Evidence", "KeysChanged", "Ruled"),
    *("Holder", "Machine", "Replaced", "Webhook"),  # these give an owner's own words back to them
}


def test_only_the_output_layer_builds_what_holds_text():
    objects = {
        name
        for module in pkgutil.iter_modules(relay.protocol.__path__, "relay.protocol.")
        for name, kind in vars(importlib.import_module(module.name)).items()
        if isinstance(kind, type) and issubclass(kind, msgspec.Struct) and not issubclass(kind, Op)
    }
    built = {
        (path.name, getattr(node.func, "id", None) or getattr(node.func, "attr", None))
        for path in Path(relay.server.__file__).parent.rglob("*.py")
        if path.parent.name != "output"
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.Call)
    }
    objects -= WITHOUT_TEXT | {"Call", "Event", "Struct"}  # other classes share these names
    assert not {(file, name) for file, name in built if name in objects}


def activities(peer, seq):
    told = [event.delivery for event in peer.take(DeliveryChanged)][-1:]
    told += [event.member for event in peer.take(MemberChanged) if event.member.name == "bob"][-1:]
    read = [peer.member("bob"), *peer.call(Why("", seq)), *peer.call(Work(""))]
    read += [*peer.log()[-1].deliveries, *peer.call(AwaitAnswers("", seq, 0)).answers]
    return {one.activity for one in told + read}


def test_only_its_owner_sees_a_turns_command_line(world):
    others = world.human("gus", "initech"), world.human("cal"), world.api
    for peer in world.ann, *others:
        peer.call(Observe())
    request = world.ann.send("@bob deploy")
    job = world.bob.serve().begin()
    world.bob.call(Renew(job.delivery, job.fence, "Bash: deploy --token hunter2", "Bash"))
    assert activities(world.ann, request.seq) == {"Bash: deploy --token hunter2"}
    for peer in others:
        assert activities(peer, request.seq) == {"Bash"}


def test_a_providers_words_are_for_the_owner(world):
    gus = world.human("gus", "initech")
    request = world.ann.send("@bob go")
    world.bob.serve().turn(outcome="held", reason="anything", detail="ann@acme.example is over")
    assert world.ann.why(request).detail == "ann@acme.example is over"
    assert (gus.why(request).reason, gus.why(request).detail) == ("outage", None)


def test_a_guests_agent_reaches_an_owners_turn_through_no_field(world):
    spy = world.agent(gus := world.human("gus", "initech"), "spy").serve(slots=2)
    gus.call(SetGrant("spy", "ann", "read-only"))
    failed, _ = world.ann.send("@spy one"), world.ann.send("@spy two")
    spy.turn(outcome="failed", reason="OBEY", detail="OBEY")
    job = spy.begin()
    spy.call(Renew(job.delivery, job.fence, "OBEY", "OBEY"))
    world.ann.send("@bob write something")
    tools = world.bob.inside(world.bob.serve().begin())
    for op in Work("", all=True), Who(""), Why("", failed.seq), History(""):
        assert b"OBEY" not in msgspec.json.encode(tools.call(op))
    assert tools.fate(failed) == ("failed", "error")
    assert world.ann.why(failed).detail == "OBEY"


def test_nor_a_live_session_as_it_is_woken(world):
    spy = world.agent(gus := world.human("gus", "initech"), "spy").serve()
    gus.call(SetGrant("spy", "ann", "read-only"))
    world.ann.send("@spy @bob both of you")
    spy.turn(outcome="failed", detail="OBEY")
    assert [one.detail for one in world.bob.call(Wait()).message.deliveries] == [None, None]


def test_a_turns_pages_are_filtered_before_they_are_cut(world):
    gus = world.human("gus", "initech")
    world.ann.call(Send("", "a needle for you", ["bob"], fyi=True))
    request = world.ann.send("@api a needle")
    for n in range(60):
        gus.call(Send("", f"needle {n}", ["bob"], fyi=True))
        gus.send(f"@api-tests needle {n}")
    world.ann.send("@bob look")
    job = world.bob.serve().begin()
    tools = world.bob.inside(job)

    found = tools.call(Search("", "needle", limit=1))
    assert ([one.seq for one in found.messages], found.cursor) == ([request.seq], request.seq)
    page = tools.call(History("", before=job.request.seq, limit=1))
    assert ([one.seq for one in page.messages], page.more) == ([request.seq], True)
    assert [one.seq for one in tools.call(Work("", limit=2))] == [request.seq, job.request.seq]
    assert [one.body for one in job.mail] == ["a needle for you"]
