"""Pairing, devices, and who gets what."""

import json
import re
import time

import msgspec
import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus

from party_tui.web.access import codes
from party_tui.web.access.devices import UNUSED_FOR, Account, Code, Devices
from party_tui.web.commands import SignOut
from party_tui.web.live import handlers
from relay.errors import Refusal
from relay.protocol.channels import CreateChannel
from relay.protocol.decisions import AskOwner
from relay.protocol.members import RemoveMember
from relay.transport import transfer
from tests.web.scene import Visitor


def is_signed_out(tab):
    with pytest.raises(ConnectionClosed) as closed:
        tab.until(lambda: False)
    return closed.value.rcvd.code == 4001


def test_a_link_signs_in_once_with_a_cookie_that_scripts_cannot_read(scene):
    visitor = Visitor(scene)
    assert visitor.request("/c/general").status == 401
    response = visitor.pair(scene.link, User_Agent="Mozilla/5.0 (iPhone) Safari/604.1")
    assert {"HttpOnly", "SameSite=Lax"} <= set(response.headers["Set-Cookie"].split("; "))
    assert b"ann@acme" in visitor.contents("/").body
    assert b"whoever controls that machine" in visitor.contents("/").body
    assert Visitor(scene).pair(scene.link).json["error"] == "bad_code"
    listed = scene.party.one("web", "devices")
    assert (listed["member"], listed["label"]) == ("ann@acme", "Safari on iPhone")
    stored = (scene.home.path / "web" / "devices.json").read_text()
    assert visitor.cookie.partition(".")[2] not in stored


def test_a_code_is_taken_as_people_type_it_until_it_expires(tmp_path, monkeypatch):
    monkeypatch.setattr(codes, "new", lambda: "01ABC-10XYZ")
    devices = Devices(tmp_path)
    devices.offer(Code(account=Account("slot")))
    for typed in (
        "01abc10xyz",
        " Ol abc IO xyz\r\n",
        "０１ＡＢＣ－１０ＸＹＺ",
        "https://a/pair#01ABC-10XYZ",
    ):
        assert devices.terms_of(typed).account == Account("slot")
    later = time.time() + codes.LIFETIME + 1
    monkeypatch.setattr(time, "time", lambda: later)
    with pytest.raises(Refusal, match="out of date"):
        devices.terms_of("01ABC-10XYZ")


def test_guessing_is_slowed_for_the_guesser_and_not_for_others(scene):
    guesser = Visitor(scene)
    statuses = [guesser.pair(f"WRONG-{n}", X_Forwarded_For="192.0.2.1").status for n in range(12)]
    assert statuses == [403] * 10 + [429] * 2
    assert guesser.pair(scene.link, X_Forwarded_For="192.0.2.1").status == 429
    assert Visitor(scene).pair(scene.link, X_Forwarded_For="192.0.2.2").status == 200


def test_guessing_from_many_addresses_is_slowed_too_and_a_minute_ends_it():
    guesses = codes.Guesses()
    for number in range(300):
        guesses.record(f"2001:db8:{number:x}::1", 0)
    with pytest.raises(Refusal):
        guesses.check("192.0.2.1", 59)
    assert guesses.check("192.0.2.1", 61) is None


def test_another_site_gets_nothing(scene):
    visitor = scene.visitor()
    assert visitor.request("/", Host="other.example").status == 421
    for origin in "http://other.example", "http://127.0.0.1:1", "null", None:
        assert visitor.request("/upload?name=a", b"x", Origin=origin).status == 403
        assert visitor.pair("x", Origin=origin).json["error"] == "forbidden"
    with pytest.raises(InvalidStatus, match="403"):
        visitor.socket(origin="http://127.0.0.1:1")
    tunnel = {"Host": "localhost:9000", "Origin": "http://localhost:9000"}
    assert visitor.request("/upload?name=a", b"x", **tunnel).status == 200


def test_the_page_allows_only_its_own_script(scene):
    page = scene.visitor().request("/c/general")
    policy = page.headers["Content-Security-Policy"]
    assert "default-src 'none'; script-src 'self';" in policy and "img-src 'self';" in policy
    assert "unsafe" not in policy and "frame-ancestors 'none'" in policy
    assert re.findall(rb"<script[^-]*", page.body) == [b'<script src="/app']
    assert page.headers["Cache-Control"] == "no-store"


def test_a_forgotten_device_is_cut_off_before_the_next_message_and_its_codes_end(scene):
    visitor = scene.visitor()
    tab = visitor.tab("/settings")
    tab.press("Add a device")
    (code,) = tab.parsed().values("data-reveal")
    tab.do("go", url="/c/general")
    scene.party("web", "forget", visitor.device)
    scene.say(scene.raj, "not for that device")
    assert is_signed_out(tab) and "not for that device" not in tab.text()
    assert visitor.request("/").status == visitor.request("/file/general/1/0").status == 401
    assert Visitor(scene).pair(code).status == 403
    assert scene.party.run("web", "forget", visitor.device, "--json").error == "not_found"


def test_the_list_of_devices_has_the_people_of_today(scene):
    for name in "kim", "lee":
        scene.visitor(scene.pair_link("--invite", scene.party("invite").strip()), name=name)
    scene.party("revoke", "member", "kim")
    scene.visitor()
    scene.party("rename", "anna")
    listed = scene.party.all("web", "devices")
    assert [one["member"] for one in listed] == ["lee@acme", "anna@acme"]


def test_a_device_that_has_aged_out_is_gone_before_the_file_is_next_written(tmp_path):
    devices, account = Devices(tmp_path), Account("slot")
    terms = devices.terms_of(devices.offer(Code(account=account)))
    devices.pair(terms, account, member="ann@acme", label="", zone="")
    (device,) = devices.all()
    devices.update(device.id, seen=time.time() - UNUSED_FOR - 1)
    assert devices.all() == []


def test_forgetting_a_lost_device_names_those_that_it_paired(scene):
    tab = (lost := scene.visitor()).tab("/settings")
    tab.press("Add a device")
    other = scene.visitor(tab.parsed().values("data-reveal")[0])
    assert f"paired by {lost.device}" in scene.party("web", "devices")
    assert f"It had paired {other.device}" in scene.party.run("web", "forget", lost.device).err


def test_one_device_signs_out_another_and_forgetting_the_identity_ends_the_rest(scene):
    first, second = scene.visitor(), scene.visitor(scene.pair_link())
    tabs = first.tab("/settings"), second.tab()
    tabs[0].do("forget", device=second.device)
    assert is_signed_out(tabs[1])
    scene.home.forget(scene.identity)
    assert is_signed_out(tabs[0])


def test_a_watching_screen_sends_answers_and_reads_nothing(scene):
    decision = scene.agent("bob").call(AskOwner("general", "Ship it?", ["yes", "no"]))
    visitor = scene.visitor(scene.pair_link("--watch"))
    tab = visitor.tab("/c/general")
    tab.shows("Ship it?")
    assert not (tab.facts["box"] or tab.facts["seen"] or tab.parsed().buttons)
    refused = [
        tab.post("hello"),
        tab.ask("decide", channel="general", seq=decision.seq, choice="yes"),
        tab.ask("seen", channel="general", up_to=decision.seq),
        tab.ask("offer_code"),
        tab.ask("pause_channel", channel="general"),
    ]
    assert {reply["error"] for reply in refused} == {"This device only watches."}
    assert visitor.request("/upload?name=a", b"x").status == 403
    assert len(scene.said()) == 1


def test_a_watching_screen_is_not_offered_a_reply(scene):
    scene.say(scene.raj, "@ann lunch?")
    scene.visitor().tab().shows("lunch?", "Reply")
    watching = scene.visitor(scene.pair_link("--watch")).tab()
    watching.shows("lunch?", "Open")
    assert "Reply" not in watching.text()


def test_a_watching_screen_is_refused_every_command_but_those_that_look(scene):
    tab, taken = scene.visitor(scene.pair_link("--watch")).tab(), set()
    values = {"seq": 1, "until": 1, "ids": [], "verdict": "revise", "paused": True}
    for kind in {*handlers._HANDLERS, *handlers._OPERATIONS} - {SignOut}:
        needed = {each.encode_name for each in msgspec.structs.fields(kind) if each.required}
        op = kind.__struct_config__.tag
        reply = tab.ask(op, **{name: values.get(name, "general") for name in needed})
        if reply.get("error") != "This device only watches.":
            taken.add(op)
    assert taken == {"go", "ping", "more", "unfold"}


def test_a_browser_cannot_make_a_token_and_nonsense_harms_nothing(scene):
    visitor = scene.visitor()
    tab = visitor.tab()
    for command in {"op": "issue_token", "agent": "a", "token": "x" * 20}, {"op": "go"}, 7, []:
        assert "does not understand" in tab.reply(tab.submit(command))["error"]
    for url in (
        "/c/%ff",
        "/c/general/thread/0",
        "/c/general/999999999999",
        "//",
        "/c/general/turn/9",
    ):
        tab.do("go", url=url)
        assert visitor.contents(url).status in (200, 404)
    assert visitor.request("/pair", b"[" * 4000).status == 400
    assert visitor.request("/pair", b" " * 5000).status == 413
    tab.socket.send("[" * 100_000)
    with pytest.raises(ConnectionClosed):
        tab.until(lambda: False)
    assert visitor.tab("/c/general", zone="../../etc", reading="²").facts["page"] == "chat"


def test_a_guest_joins_as_their_own_member_and_gets_only_their_own_view(scene):
    scene.ann.call(CreateChannel("board"))
    file = scene.ann.run(transfer.upload("plan.txt", b"the plan"))
    secret = scene.say(scene.ann, "the secret", "board", files=[file])
    scene.say(scene.ann, "before the guest")
    ann, link = scene.visitor(), scene.pair_link("--invite", scene.invite("globex"))
    sam = Visitor(scene)
    assert "can read and write as you" in sam.pair(link).json["message"]
    assert sam.pair(link, "no spaces").status == 400
    assert sam.pair(link, "sam").status == 200
    tab = sam.tab("/c/general")
    tab.post("hello")
    assert scene.said()[-1].sender == "sam@globex"
    assert "before the guest" not in tab.text() and "board" not in tab.text("nav")
    assert b"the secret" not in sam.contents("/c/board").body
    assert sam.request(f"/file/board/{secret.seq}/0").status == 404
    for place in "/c/general/work", "/c/general/people", "/settings":
        tab.do("go", url=place)
        assert not any(refused in tab.text() for refused in ("Pause all", "Message", "Invite"))
    assert ann.device not in tab.text() and "error" in tab.ask("forget", device=ann.device)
    tab.press("Add a device")
    second = scene.visitor(tab.parsed().values("data-reveal")[0])
    assert "sam@globex" in second.tab().text("nav")
    assert [each.name for each in scene.home.identities()] == ["ann"]
    third = scene.visitor(scene.pair_link("--for", "Sam"))
    assert "sam@globex" in third.tab().text("nav")
    scene.ann.call(RemoveMember("sam@globex"))
    assert is_signed_out(tab) and sam.contents("/").status == 401


def test_someone_is_invited_from_the_page(scene):
    tab = scene.visitor().tab("/settings")
    tab.do("offer_invite", channel="general", org="")
    (link,) = tab.parsed().values("data-copy")
    assert "kim@acme" in scene.visitor(link, name="kim").tab().text("nav")


@pytest.mark.parametrize("kind", [["--self"], ["--agent", "bob"]])
def test_an_invite_that_would_act_as_the_owner_pairs_nobody(scene, kind):
    link = scene.party("invite", *kind).split()[-1]
    made = scene.party.run("web", "pair", "--invite", link, "--json")
    if not made.status:  # without a key in the link, only redeeming it tells
        assert Visitor(scene).pair(made.objects[0]["pair"], "kim").status == 400
    assert not scene.party.all("web", "devices")
    assert not list(scene.home.path.glob("web/people/*"))


def test_a_newer_devices_file_is_left_alone(tmp_path):
    (tmp_path / "devices.json").write_text(json.dumps({"version": 99, "devices": "other"}))
    with pytest.raises(Refusal, match="Upgrade"):
        Devices(tmp_path).offer(Code())


def test_a_link_for_someone_who_was_removed_and_joined_again_is_for_the_new_member(scene):
    scene.visitor(scene.pair_link("--invite", scene.invite()), name="kim")
    scene.ann.call(RemoveMember("kim"))
    (removed,) = (scene.home.path / "web" / "people").iterdir()
    scene.visitor(scene.pair_link("--invite", scene.invite()), name="kim")
    removed.rename(removed.with_name("f" * 16))  # the folders' names are random

    assert scene.visitor(scene.pair_link("--for", "kim")).contents("/").status == 200


def test_a_lost_devices_pairings_are_named_though_the_one_between_has_signed_out(scene):
    def paired_by(visitor):
        tab = visitor.tab("/settings")
        tab.press("Add a device")
        return scene.visitor(tab.parsed().values("data-reveal")[0])

    lost = scene.visitor()
    between = paired_by(lost)
    last = paired_by(between)
    last.tab("/settings").do("forget", device=between.device)

    assert last.device in scene.party.run("web", "forget", lost.device).err
