import pytest
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDFExpand

from relay.errors import Refusal
from relay.proofs import sealing
from relay.proofs.keys import Keys, derive, join_token, split_token, unwrap, wrap

ROOT = Keys.new_root("acme")
BOB, API = ROOT.for_agent("Bob"), ROOT.for_agent("api")


def refused(opening, *arguments):
    with pytest.raises(Refusal) as caught:
        opening(*arguments)
    return caught.value.code


def test_deriving_is_hkdf():
    assert derive(ROOT.secret, "id") == HKDFExpand(SHA256(), 32, b"id").derive(ROOT.secret)


def test_a_key_reaches_only_what_is_below_it():
    machine = ROOT.for_machine("box")
    hosted = machine.for_agent("bob")
    assert ROOT.secret_at(hosted.path) == machine.secret_at(hosted.path) == hosted.secret
    assert hosted.secret != BOB.secret != ROOT.for_agent("bob", member=9).secret
    assert not machine.secret_at(BOB.path) and not BOB.secret_at(API.path) and not BOB.secret_at("")
    assert not ROOT.secret_at("shared") and not ROOT.secret_at(f"{BOB.path}/prove")


def test_steps_open_for_their_agent_and_its_owner_alone():
    box = sealing.seal_steps(BOB, b"cat .env", "general/3")
    assert b"cat .env" not in box
    assert sealing.open_steps(ROOT, box, "general/3") == b"cat .env"
    assert sealing.open_steps(BOB, box, "general/3") == b"cat .env"
    for other in API, BOB.for_turn("{}"), Keys.new_root(), None:
        assert refused(sealing.open_steps, other, box, "general/3") == "sealed"
    assert refused(sealing.open_steps, ROOT, box, "general/4") == "tampered"


def test_a_change_opens_for_the_owners_agents_and_says_whose_request_it_was():
    box = sealing.seal_change(BOB, b"diff", "general/3", own=False)
    assert sealing.open_change(API, box, "general/3") == (b"diff", False)
    assert refused(sealing.open_change, BOB.for_turn("{}"), box, "general/3") == "sealed"
    promoted = box.replace(b'"}\n', b'","own":true}\n', 1)
    for forged in promoted, box[:-1], b"", b"{}\n":
        assert refused(sealing.open_change, ROOT, forged, "general/3") == "tampered"


def test_a_replaced_key_still_opens():
    box = sealing.seal_change(BOB, b"diff", "general/3", own=True)
    replaced = Keys.decode(Keys.new_root(former=(ROOT,)).encode())
    assert sealing.open_change(replaced, box, "general/3") == (b"diff", True)


def test_keys_travel_in_tokens_and_links():
    assert split_token(f"{join_token('pty_1', BOB)}\r\n") == ("pty_1", BOB)
    assert refused(split_token, join_token("pty_1", BOB)[:-9]) == "usage"
    secret, box = wrap(ROOT)
    assert unwrap(secret, box) == ROOT
    assert unwrap(wrap(ROOT)[0], box) is None
    assert ROOT.secret.hex() not in repr(ROOT)
