import json
import resource
import shutil
import stat
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from relay import folder
from relay.protocol.model import Member
from relay.protocol.session import Welcome
from runner.identity.home import Home


def names(party, **options):
    return [one["name"] for one in party.all("whoami", **options)]


def speaker(party, *words, **options):
    return party.one("send", "hello", *words, **options)["from"].split("@")[0]


def local_url(party):
    return folder.running(party.home / "relay").url


def keyring(backend):
    path = str(Path(__file__).parent)
    return {"PARTY_KEYRING": "", "PYTHON_KEYRING_BACKEND": backend, "PYTHONPATH": path}


def test_an_empty_home_says_how_to_begin(machine):
    result = machine("ann").run("who")
    assert result.status == 3
    assert "party init" in result.err


def test_racing_inits_make_one_relay_and_one_human(machine):
    ann = machine("ann")
    with ThreadPoolExecutor() as pool:
        made = list(pool.map(lambda _: ann.one("init"), range(4)))
    assert made == [made[0]] * 4
    assert [one["name"] for one in ann.all("who", "-c", "#general")] == ["ann"]


def test_racing_commands_restart_the_local_relay_and_lose_no_identity(ann):
    ann("relay", "stop")
    assert not folder.running(ann.home / "relay")
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda n: ann("agent", "add", f"a{n}"), range(5)))
    assert sorted(names(ann)) == ["a0", "a1", "a2", "a3", "a4", "ann", "bob"]


def test_init_recovers_the_local_human_when_the_identities_are_lost(ann):
    before = ann.all("whoami")[0]
    (ann.home / "identities.json").unlink()
    assert ann.one("init") == before


def test_as_beats_the_variable_which_beats_use_which_beats_the_first(ann):
    assert speaker(ann) == "ann"
    ann("use", "BOB")
    assert speaker(ann) == names(ann)[0] == "bob"
    assert speaker(ann, env={"PARTY_AS": "ann"}) == "ann"
    assert speaker(ann, "--as", "bob", env={"PARTY_AS": "ann"}) == "bob"
    assert "Did you mean bob?" in ann.run("who", "--as", "bbo").err


@pytest.mark.parametrize("variable", ["CLAUDECODE", "CODEX_THREAD_ID"])
def test_a_coding_agents_shell_never_defaults_to_a_human(ann, variable):
    result = ann.run("send", "hello", env={variable: "1"})
    assert result.status == 3
    assert "--as" in result.err
    assert speaker(ann, "--as", "bob", env={variable: "1"}) == "bob"


@pytest.mark.parametrize(
    "words", ["send hi", "send hi --as ann", "agent add eve", "use ann", "init", "relay invite"]
)
def test_a_job_that_cannot_read_its_token_never_becomes_its_owner(ann, words):
    hidden = {"PARTY_JOB": str(ann.root / "hidden"), "PARTY_AS": "ann"}
    assert ann.run(*words.split(), env=hidden).status == 3


def test_one_home_holds_namesakes_on_two_relays(ann, machine):
    sam = machine("sam")
    here = sam.one("init")
    there = sam.one("join", ann("invite"))
    label = f"{there['address']}/{there['url'].split('/')[2]}"

    sam("send", "at home", "--as", "sam")
    sam("send", "visiting", "--as", label)
    sam("use", f"{there['relay']}:{there['member']}")

    assert here["relay"] != there["relay"]
    assert sam.all("history")[-1]["body"] == ann.all("history")[-1]["body"] == "visiting"
    sam("forget", label)
    assert sam.all("history")[-1]["body"] == "at home"


def test_a_rename_is_followed_on_every_machine(ann, machine):
    laptop = machine("laptop")
    laptop("join", "-", stdin=ann("invite", "--self"))
    ann("rename", "anna")
    ann("rename", "rob", "--agent", "bob")
    assert names(ann) == ["anna", "rob"]
    assert speaker(laptop) == "anna"
    assert names(laptop) == ["anna"]


def test_a_full_home_does_not_fail_a_command_that_hears_of_a_rename(ann, machine):
    laptop = machine("laptop")
    laptop("join", "-", stdin=ann("invite", "--self"))
    ann("rename", "anna")

    def no_room():
        resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))

    for words, status in (("send", "hello"), 0), (("watch", "--once", "--timeout", "0"), 5):
        process = laptop.start(*words, preexec_fn=no_room)
        assert process.wait(60) == status, process.stderr.read()
    assert (names(laptop), speaker(laptop), names(laptop)) == (["ann"], "anna", ["anna"])


@pytest.mark.parametrize("saved", ["{}", "\ufeff{}\r\n", '  "{}"\n\n'])
def test_init_stores_server_token_and_channel(ann, machine, saved):
    ann("channel", "create", "ops")
    ann("channel", "add", "bob", "-c", "ops")
    token = saved.format(ann.one("agent", "token", "bob")["token"])
    box = machine("box")
    box("init", "--server", local_url(ann), "--token", "-", "--channel", "#OPS", stdin=token)
    assert box.one("send", "hello")["channel"] == "ops"
    assert speaker(box) == "bob"
    assert stat.S_IMODE(box.home.stat().st_mode) == 0o700


def test_a_wrong_token_stores_nothing(ann, machine):
    box = machine("box")
    result = box.run("init", "--server", local_url(ann), "--token", "pty_" + "0" * 40)
    assert result.status == box.run("whoami").status == 3


@pytest.mark.parametrize(
    ("content", "cause"), [('{"version": 2, "identities": 7}', "Upgrade"), ("{", "damaged")]
)
def test_a_newer_or_damaged_file_is_left_alone_and_spends_no_invite(ann, machine, content, cause):
    sam, link = machine("sam"), ann("invite")
    sam.home.mkdir()
    (sam.home / "identities.json").write_text(content)
    assert cause in sam.run("join", link).err
    assert (sam.home / "identities.json").read_text() == content
    assert machine("eve").one("join", link)["name"] == "eve"


def test_without_party_home_the_platforms_folder_is_used(ann, machine):
    sam = machine("sam", PARTY_HOME="")
    sam("join", ann("invite"))
    assert json.loads(next(sam.root.rglob("party-tui/identities.json")).read_text())["version"] == 1


@pytest.mark.parametrize(
    "backend", ["keyring.backends.fail.Keyring", "keyring.backends.null.Keyring", "keyrings.Locked"]
)
def test_without_a_usable_keyring_the_token_goes_to_a_private_file(machine, backend):
    ann = machine("ann", **keyring(backend))
    ann("init")
    (token,) = (ann.home / "tokens").iterdir()
    assert stat.S_IMODE(token.stat().st_mode) == 0o600
    assert stat.S_IMODE(ann.home.stat().st_mode) == 0o700
    assert speaker(ann) == "ann"


def test_a_token_stays_in_the_keyring_until_it_is_moved(machine):
    ann = machine("ann", **keyring("keyrings.Open"))
    ann("init")
    entry, key_entry = sorted(ann.root.glob("keyring-party-tui-*"))
    token = entry.read_bytes()
    assert speaker(ann) == "ann"
    assert not any(token in file.read_bytes() for file in ann.home.rglob("*") if file.is_file())

    gone = keyring("keyring.backends.fail.Keyring")
    assert "party token to-file" in ann.run("who", env=gone).err
    ann("token", "to-file")
    assert speaker(ann, env=gone) == "ann"
    assert not entry.exists() and not key_entry.exists()


def test_removing_an_agent_drops_its_identity(ann):
    ann("agent", "remove", "bob")
    assert names(ann) == ["ann"]
    assert len(list((ann.home / "tokens").iterdir())) == 1


def test_a_home_written_in_format_1_opens_whole(tmp_path):
    home = Home(shutil.copytree(Path(__file__).with_name("home-v1"), tmp_path / "home"))
    ann, bob = home.identities()
    assert (ann.address, ann.kind, ann.member, ann.url) == ("ann@local", "human", 1, "local")
    assert (bob.address, bob.kind, bob.channel) == ("bob@local", "agent", "general")
    assert home.default() == bob
    assert len({home.token(ann), home.token(bob)}) == 2


def test_a_server_that_claims_anothers_id_replaces_nothing(tmp_path, monkeypatch):
    monkeypatch.setenv("PARTY_KEYRING", "off")
    home = Home(tmp_path)
    me = Member(name="ann", org="acme", kind="human", account="acme:ann", id=1)
    welcome = Welcome(me, relay="same-id", org="acme", epoch="")
    real = home.store("wss://real.example", "real token", welcome)
    home.store("wss://other.example", "other token", welcome)
    assert home.named("ann") == home.default() == real
    assert home.token(real) == "real token"


@pytest.mark.parametrize("terms", [(), ("--org", "globex")], ids=["colleague", "guest"])
def test_a_second_invite_brings_the_same_member_into_its_channel(ann, machine, terms):
    sam = machine("sam")
    first = sam.one("join", ann("invite", "-c", "general", *terms))
    ann("channel", "create", "outage")

    assert sam.one("join", ann("invite", "-c", "outage", *terms)) == first
    assert [channel["name"] for channel in sam.all("channel", "list")] == ["general", "outage"]


def test_an_invite_tried_by_someone_in_its_channel_is_not_spent(ann, machine):
    link = ann("invite")

    assert ann.run("join", link, "--json").error == "already_member"
    assert machine("eve").one("join", link)["name"] == "eve"


def test_an_invite_for_someone_else_makes_a_second_identity(ann, sam):
    as_guest = sam.one("join", ann("invite", "-c", "general", "--org", "globex"))
    agent = sam.one("join", ann("invite", "--agent", "far"))
    other = sam.one("join", ann("invite"), "--name", "eve")

    found = [one["address"] for one in (as_guest, agent, other)]
    assert found == ["sam@globex", "far@local", "eve@local"]


def test_joining_again_never_revives_a_revoked_token(ann, sam):
    (revoked,) = (path.read_text() for path in (sam.home / "tokens").iterdir())
    url = sam.one("whoami")["url"]
    ann("revoke", "member", "sam")

    sam("join", ann("invite"))

    assert sam.run("init", "--server", url, "--token", "-", stdin=revoked).status == 3


def test_rejoining_after_a_removal_takes_the_dead_identitys_place(ann, sam):
    sam("agent", "add", "helper")
    ann("revoke", "member", "sam")

    sam("join", ann("invite"))

    assert (speaker(sam), names(sam)) == ("sam", ["sam"])


def test_a_name_that_was_changed_elsewhere_is_free_for_a_new_agent(ann, machine):
    laptop = machine("laptop")
    laptop("join", ann("invite", "--self"))
    laptop("rename", "rob", "--agent", "bob")

    ann("agent", "add", "bob")

    assert names(ann) == ["ann", "rob", "bob"]


def test_a_home_follows_its_relay_to_a_new_address(ann, sam, machine):
    sam("agent", "add", "helper")
    (other := machine("other"))("init")
    elsewhere = other("invite")
    moved = json.loads(ann.start("relay", "--listen", "127.0.0.1:0").stdout.readline())["url"]
    assert "party move URL" in sam.run("doctor").out
    assert sam.run("move", elsewhere).status == 3

    sam("move", moved)

    assert [speaker(sam), speaker(sam, "--as", "helper")] == ["sam", "helper"]


def test_a_coding_agents_shell_does_not_join_a_channel_as_the_human(ann, sam):
    ann("channel", "create", "outage")
    link = ann("invite", "-c", "outage")

    assert sam.run("join", link, "--json", env={"CLAUDECODE": "1"}).error == "name_taken"
    sam("join", link)
    ann("channel", "remove", "sam", "-c", "outage")
    assert sam.run("join", link, "--json").error == "invite_invalid"
