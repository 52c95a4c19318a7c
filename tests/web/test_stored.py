"""What an earlier release's page stored must open whole. `stored/v1` is never written again.

Its secrets are of a relay that no longer exists.
"""

import json
import shutil
import time
from pathlib import Path

from party_tui.web.access.accounts import Accounts
from party_tui.web.access.devices import Devices
from party_tui.web.push.encryption import Vapid, browser_keys
from relay.proofs.keys import split_token
from runner.identity.home import Home

V1 = Path(__file__).parent / "stored" / "v1"
EXPECTED = json.loads((V1 / "expected.json").read_text())


def test_devices_codes_people_and_the_push_key_of_format_1_open_whole(tmp_path, monkeypatch):
    monkeypatch.setenv("PARTY_KEYRING", "off")
    monkeypatch.setattr(time, "time", lambda: EXPECTED["written"])
    shutil.copytree(V1 / "web", tmp_path / "web")
    accounts = Accounts(Home(tmp_path))
    phone, screen, guest = map(accounts.devices.with_cookie, EXPECTED["cookies"])

    assert (phone.member, phone.watch, phone.pushed) == ("ann@acme", False, {"general": 1})
    assert "/push/" in phone.push.endpoint and browser_keys(phone.push)
    assert (screen.account, screen.watch, screen.paired_by) == (phone.account, True, phone.id)
    assert accounts.joined()[guest.account].address == "sam@globex"
    assert all(split_token(accounts.login(guest.account).token)), "its token and its key"
    code = accounts.devices.terms_of(EXPECTED["code"])
    assert (code.account, code.made_by) == (phone.account, phone.id)
    assert "/join/" in accounts.devices.terms_of(EXPECTED["invite_code"]).invite
    assert Vapid(accounts.folder / "push.key").public == EXPECTED["push_key"]


def test_a_device_whose_pushes_had_ended_still_subscribes_anew(tmp_path, monkeypatch):
    monkeypatch.setattr(time, "time", lambda: EXPECTED["written"])
    [phone] = Devices(shutil.copytree(V1 / "push-ended", tmp_path / "web")).all()
    assert (phone.push, phone.push_ended, phone.pushed) == (None, True, {"general": 1})
