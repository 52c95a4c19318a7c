"""Paired browsers and unspent codes, in one file that the server and the commands share.

It holds only hashes of cookies and codes.
"""

from __future__ import annotations

import os
import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec
from msgspec import Struct

from party_tui.web.access import codes
from relay import limits
from relay.errors import Refusal
from relay.protocol.session import hash_secret
from relay.text import one_line
from runner import files

VERSION = 1
UNUSED_FOR = 90 * limits.DAY
_MOST_CODES = 20  # unspent, from one device
_MOST_DEVICES = 500  # of one member


class Account(Struct, frozen=True):
    """Whom a device acts as: an identity's slot, and the home that holds it.

    `joined` names the home of someone who joined through the page. Empty means the user's own.
    """

    slot: str
    joined: str = ""


class Code(Struct, kw_only=True):
    """It signs in as `account`, or joins by `invite`. `made_by` is a device's id."""

    hash: str = ""
    expires: float = 0
    account: Account | None = None
    invite: str = ""
    watch: bool = False
    made_by: str = ""
    warning: str = ""


class Subscription(Struct, frozen=True):
    """Where a browser takes pushes, and its keys in base64url."""

    endpoint: str
    p256dh: str
    auth: str


class Device(Struct, kw_only=True):
    """`pushed` has, for each channel, the last `seq` that was considered for a push.

    `paired_by` is the device that made its code, unless a terminal did. Once that is signed
    out, it is the one that paired that.
    """

    id: str
    cookie_hash: str
    account: Account
    member: str
    label: str
    watch: bool = False
    paired: float = 0
    paired_by: str = ""
    seen: float = 0
    warning: str = ""  # given when it was paired, and not yet dismissed
    zone: str = ""
    push: Subscription | None = None
    push_ended: bool = False  # not by the user, so the page subscribes anew
    pushed: dict[str, int] = {}


class _Stored(Struct):
    version: int = VERSION
    devices: list[Device] = []
    codes: list[Code] = []


class Devices:
    """Each read looks at the file, so another process's change holds at once."""

    def __init__(self, folder: Path) -> None:
        self._file = folder / "devices.json"
        self._version: tuple[int, ...] | None = None
        self._stored = _Stored()
        self._by_id: dict[str, Device] = {}

    def all(self) -> list[Device]:
        return list(filter(_is_in_use, self._read().devices))

    def get(self, device_id: str) -> Device | None:
        self._read()
        return self._by_id.get(device_id)

    def named_by(self, cookie: str) -> Device | None:
        """Whose it claims to be, which proves nothing."""
        return self.get(cookie.partition(".")[0])

    def with_cookie(self, cookie: str) -> Device | None:
        device = self.named_by(cookie)
        matches = device and cookie.isascii() and device.cookie_hash == hash_secret(cookie)
        return device if device and matches and _is_in_use(device) else None

    def offer(self, terms: Code) -> str:
        """A new code, which is stored nowhere."""
        code = codes.new()
        terms.hash = hash_secret(codes.normal(code))
        terms.expires = time.time() + (codes.INVITE_LIFETIME if terms.invite else codes.LIFETIME)
        with self._editing() as stored:
            theirs = [one for one in stored.codes if one.made_by and one.made_by == terms.made_by]
            if len(theirs) >= _MOST_CODES:
                stored.codes.remove(theirs[0])
            stored.codes.append(terms)
        return code

    def terms_of(self, typed: str) -> Code:
        wanted = hash_secret(codes.normal(typed))
        for terms in self._read().codes:
            if terms.hash == wanted and terms.expires > time.time():
                return terms
        raise _bad_code()

    def pair(self, terms: Code, account: Account, *, member: str, label: str, zone: str) -> str:
        """Spend a code. Gives the new device's cookie."""
        device_id, now = os.urandom(4).hex(), time.time()
        cookie = f"{device_id}.{secrets.token_urlsafe(32)}"
        device = Device(
            id=device_id,
            cookie_hash=hash_secret(cookie),
            account=account,
            member=member,
            label=label,
            zone=zone,
            watch=terms.watch,
            warning=terms.warning,
            paired=now,
            paired_by=terms.made_by,
            seen=now,
        )
        with self._editing() as stored:
            if terms not in stored.codes:
                raise _bad_code()
            if sum(one.account == account for one in stored.devices) >= _MOST_DEVICES:
                raise Refusal("too_many", f"{member} has {_MOST_DEVICES} devices. Sign some out.")
            stored.codes.remove(terms)
            stored.devices.append(device)
        return cookie

    def update(self, device_id: str, **fields: object) -> None:
        with self._editing() as stored:
            stored.devices = [
                msgspec.structs.replace(one, **fields) if one.id == device_id else one
                for one in stored.devices
            ]

    def forget(self, device_id: str) -> Device:
        """Sign it out, and end the codes that it made."""
        device_id = device_id.strip().lower()
        with self._editing() as stored:
            if not (device := next((one for one in stored.devices if one.id == device_id), None)):
                raise Refusal("not_found", f"No paired device has the id {one_line(device_id)}.")
            stored.devices.remove(device)
            for one in stored.devices:
                if one.paired_by == device_id:  # or it could not be traced to a lost device
                    one.paired_by = device.paired_by or device_id
            stored.codes = [one for one in stored.codes if one.made_by != device_id]
        return device

    @contextmanager
    def _editing(self) -> Iterator[_Stored]:
        with files.lock(self._file.with_suffix(".lock")):
            stored = self._load()
            stored.codes = [one for one in stored.codes if one.expires > time.time()]
            stored.devices = list(filter(_is_in_use, stored.devices))
            yield stored
            files.replace(self._file, msgspec.json.encode(stored))
        self._version = None

    def _read(self) -> _Stored:
        try:
            found = self._file.stat()
            version: tuple[int, ...] = found.st_ino, found.st_size, found.st_ctime_ns
        except OSError:
            version = ()
        if version != self._version:
            self._stored = self._load()
            self._by_id = {device.id: device for device in self._stored.devices}
            self._version = version
        return self._stored

    def _load(self) -> _Stored:
        return files.load(self._file, _Stored, VERSION, "Delete it, and pair each device again.")


def label_of(user_agent: str) -> str:
    """Such as "Safari on iPhone"."""

    def first(names: dict[str, str], default: str) -> str:
        return next((name for mark, name in names.items() if mark in user_agent), default)

    browsers = {"Edg": "Edge", "Firefox": "Firefox", "FxiOS": "Firefox", "CriOS": "Chrome"}
    browser = first({**browsers, "Chrome": "Chrome", "Safari": "Safari"}, "A browser")
    systems = {"iPhone": "iPhone", "iPad": "iPad", "Android": "Android", "Windows": "Windows"}
    system = first({**systems, "Macintosh": "Mac", "CrOS": "ChromeOS", "Linux": "Linux"}, "")
    return f"{browser} on {system}" if system else browser


def _is_in_use(device: Device) -> bool:
    return time.time() - device.seen < UNUSED_FOR


def _bad_code() -> Refusal:
    return Refusal("bad_code", "That code is wrong, used or out of date. Ask for a new one.")
