import json
import time
from contextlib import contextmanager

import pytest
from cryptography.hazmat.primitives.asymmetric import ec

from party_tui.web.push.encryption import Vapid
from relay.protocol.decisions import AskOwner
from relay.protocol.mailbox import Read, Reply
from tests.support import PATIENCE
from tests.web.push_service import decode, decrypt


@pytest.fixture
def phone(scene, push_service):
    tab = scene.visitor().tab("/settings")
    push_service.server_key = tab.facts["push_key"]
    scene.say(scene.raj, "@ann this came before notifications were on")
    tab.do("subscribe", subscription=push_service.subscription)
    return tab


@contextmanager
def time_to_see(scene, push_service):
    """Draws out the moment before a push: none is decided on while another is unanswered."""
    push_service.answering.clear()
    try:
        began = time.monotonic()
        scene.say(scene.raj, "@ann first")
        assert push_service.called.wait(PATIENCE)
        assert time.monotonic() - began > 1, "a push leaves a moment to see the message"
        yield
    finally:
        push_service.answering.set()
    assert push_service.next()["body"] == "@ann first"


def test_the_service_decrypts_the_example_of_rfc_8291():
    private = int.from_bytes(decode("q1dXpw3UpT5VOmu_cf_v6ih07Aems3njxI-JWgLcM94"))
    body = decode(
        "DGv6ra1nlYgDCS1FRnbzlwAAEABBBP4z9KsN6nGRTbVYI_c7VJSPQTBtkgcy27mlmlMoZIIgDll6e3vCYLocInmY"
        "WAmS6TlzAC8wEqKK6PBru3jl7A_yl95bQpu6cVPTpK4Mqgkf1CXztLVBSt2Ks3oZwbuwXPXLWyouBWLVWGNWQexS"
        "gSxsj_Qulcy4a-fN"
    )
    key, auth = ec.derive_private_key(private, ec.SECP256R1()), decode("BTBZMqHH6r4Tts7J_aSIgg")
    assert decrypt(body, key, auth) == b"When I grow up, I want to be a watermelon"


def test_a_token_is_for_the_services_origin_as_a_browser_spells_it(tmp_path):
    vapid = Vapid(tmp_path / "push.key")
    token = vapid.authorization("https://Push.Example.org:443/a?b", 0)
    assert json.loads(decode(token.split(".")[1]))["aud"] == "https://push.example.org"


def test_a_token_is_used_for_hours_and_never_near_its_end(tmp_path):
    vapid = Vapid(tmp_path / "push.key")
    tokens = {
        now: vapid.authorization(f"https://push.example.org/{now}", now)
        for now in range(0, 24 * 3600, 600)
    }
    assert len(set(tokens.values())) == 4
    for now, token in tokens.items():
        assert 3600 < json.loads(decode(token.split(".")[1]))["exp"] - now < 24 * 3600


def test_mentions_decisions_answers_and_failures_are_pushed_with_their_links(
    scene, phone, push_service
):
    bob = scene.agent("bob")
    scene.runner("broken", "echo no luck >&2; exit 1")
    scene.say(scene.raj, "chatter for nobody")
    mention = scene.say(scene.raj, "@ann " + "😀" * 5000)
    decision = bob.call(AskOwner("general", "可以吗?"))
    answer = bob.call(Reply("general", scene.say(scene.ann, "@bob go").seq, "done"))
    scene.say(scene.ann, "@broken go")
    pushed = [push_service.next() for _ in range(4)]
    assert [(each["title"], each["body"][:6], each["url"]) for each in pushed[:3]] == [
        ("raj mentioned you in #general", "@ann 😀", f"/c/general/{mention.seq}"),
        ("bob asks you in #general", "可以吗?", f"/c/general/{decision.seq}"),
        ("bob answered in #general", "done", f"/c/general/{answer.seq}"),
    ]
    assert "failed" in pushed[3]["body"]


def test_what_is_in_view_or_was_read_elsewhere_is_not_pushed(scene, phone, push_service):
    phone.do("go", url="/")
    with time_to_see(scene, push_service):
        scene.say(scene.raj, "@ann on the page")
        phone.shows("on the page")
        phone.do(**phone.facts["seen"])
        scene.ann.call(Read("general", scene.say(scene.raj, "@ann read in a terminal").seq))
    scene.say(scene.raj, "@ann unseen")
    assert push_service.next()["body"] == "@ann unseen"


@pytest.mark.parametrize("view", ["", "/thread/3"])
def test_a_decision_in_view_is_not_pushed(scene, phone, push_service, view):
    bob = scene.agent("bob")
    phone.do("go", url="/c/general")
    with time_to_see(scene, push_service):
        bob.call(AskOwner("general", "Ship it?"))
        phone.do("go", url=f"/c/general{view}")
        phone.shows("Ship it?")
        phone.do(**phone.facts["seen"])
    scene.say(scene.raj, "@ann unseen")
    assert push_service.next()["body"] == "@ann unseen"


def test_a_push_outlasts_a_restart_and_a_busy_service_and_a_flood_is_one(
    scene, phone, push_service
):
    scene.web.kill()
    for number in range(8):
        scene.say(scene.raj, f"@ann {number}")
    push_service.statuses = [503]
    scene.restart_web("--allow-push", "127.0.0.1")
    flood = push_service.next()
    assert (flood["title"], flood["url"]) == ("8 things need you", "/")
    scene.say(scene.raj, "@ann later")
    assert push_service.next()["body"] == "@ann later"


def test_the_test_says_what_the_service_answered_and_an_ended_subscription_is_dropped(
    phone, push_service
):
    phone.do("test_push")
    assert push_service.next()["title"] == "Notifications work"
    push_service.statuses = [403, 410]
    assert "HTTP 403" in phone.ask("test_push")["error"]
    assert "HTTP 410" in phone.ask("test_push")["error"]
    phone.shows("Off for this device")
    assert phone.facts["push_ended"], "so that the page subscribes anew"

    phone.do("subscribe", subscription=push_service.subscription)
    phone.shows("On for this device")
    assert not phone.facts["push_ended"]


def test_a_private_address_and_damaged_keys_are_refused(room, push_service):
    tab = room.serve().visitor().tab("/settings")
    subscription = push_service.subscription
    assert "not a public" in tab.ask("subscribe", subscription=subscription)["error"]
    for damage in {"p256dh": "AAAA"}, {"auth": "é"}:
        assert "damaged" in tab.ask("subscribe", subscription=subscription | damage)["error"]
    assert not room.party.one("web", "devices")["push"]


def test_an_allowed_network_is_open_to_a_colleague_and_closed_to_a_guest(scene, push_service):
    gus, kim = (
        scene.visitor(scene.pair_link("--invite", scene.invite(org)), name=name).tab("/settings")
        for name, org in (("gus", "globex"), ("kim", ""))
    )
    push_service.server_key = kim.facts["push_key"]

    refused = gus.ask("subscribe", subscription=push_service.subscription)
    kim.do("subscribe", subscription=push_service.subscription)
    scene.say(scene.ann, "@gus @kim hello")

    assert "not a public" in str(refused["error"])
    assert push_service.next()["body"] == "@gus @kim hello"
