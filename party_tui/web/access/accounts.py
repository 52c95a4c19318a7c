"""Whom devices act as: the user's own identities, and people who joined through the page.

Each of those people has a party home of their own, so nothing leads from one to the user's.
"""

from __future__ import annotations

import os
import shutil
from contextlib import suppress
from typing import NamedTuple

from party_tui.web.access import site
from party_tui.web.access.devices import Account, Code, Devices
from relay.errors import Refusal
from relay.proofs.keys import split_token
from relay.protocol.members import RevokeToken
from relay.transport import links
from runner.identity import enrolment
from runner.identity.home import LOCAL, Home, Identity, Login

_BESIDE_THE_RELAY = (
    "This page runs on the relay's machine and holds your owner key, so whoever controls that "
    "machine can command your agents."
)
_HOSTED = "This server keeps your sign-in, so whoever runs it can read and write as you."


class Offer(NamedTuple):
    """A one-time way in. The code is in the link's fragment, which no browser sends or logs."""

    link: str
    code: str
    terms: Code
    is_local: bool


class Accounts:
    """Whatever reads a token or reaches the relay blocks: keep it off the event loop."""

    def __init__(self, home: Home) -> None:
        self.home = home
        self.folder = home.path / "web"
        self.devices = Devices(self.folder)

    def identity(self, account: Account) -> Identity | None:
        found = (one for one in self._home_of(account).identities() if one.slot == account.slot)
        return next(found, None)

    def is_of_users_org(self, account: Account) -> bool:
        """Whether it is the user or a colleague, and not someone from another company."""
        who = self.identity(account)
        ours = {(one.relay, one.org) for one in self.home.identities()}
        return bool(who and (who.relay, who.org) in ours)

    def login(self, account: Account, *, watch: bool = False) -> Login:
        """A device that only watches gets no key, so steps and changes stay sealed to it."""
        if not (identity := self.identity(account)):
            raise signed_out()
        try:
            login = self._home_of(account).login(identity)
        except Refusal as refusal:  # such as a locked keyring, which signs no device out
            raise Refusal("no_token", refusal.message, refusal.next) from None
        if watch:
            login.token = split_token(login.token)[0]
        return login

    def address_now(self, account: Account) -> str | None:
        """As the relay has it, if that can be asked. None for someone who is gone."""
        if not (identity := self.identity(account)):
            return None
        home = self._home_of(account)
        try:
            with home.login(identity).connect() as client:
                return home.follow_rename(identity, client.welcome.me.name).address
        except Refusal as refusal:
            # The user's own devices work again once the user has a new token.
            is_removed = account.joined and refusal.code == "not_signed_in"
            return None if is_removed else identity.address

    def joined(self) -> dict[Account, Identity]:
        return {
            Account(identity.slot, folder.name): identity
            for folder in sorted((self.folder / "people").glob("*"))
            for identity in Home(folder).identities()
        }

    def offer(self, url: str, account: Account, *, watch: bool = False, made_by: str = "") -> Offer:
        terms = Code(account=account, watch=watch, made_by=made_by)
        if not watch:
            terms.warning = _HOSTED if account.joined else self._own_warning(url, account)
        return self._offer(url, terms)

    def offer_invite(self, url: str, link: str, *, made_by: str = "") -> Offer:
        if "/key/" in link:
            raise _not_for_a_new_person()
        links.parse(links.split_invite(link)[0])
        return self._offer(url, Code(invite=link, made_by=made_by, warning=_HOSTED))

    def pair(self, terms: Code, name: str, label: str, zone: str) -> str:
        """Spend a code, and give the new device's cookie. An invite needs a `name`."""
        account = terms.account or self._join(terms.invite, name)
        if not (identity := self.identity(account)):
            raise signed_out()
        return self.devices.pair(terms, account, member=identity.address, label=label, zone=zone)

    def _join(self, link: str, name: str) -> Account:
        folder = os.urandom(8).hex()
        theirs = self._home_of(Account("", folder))
        try:
            identity = enrolment.join(theirs, link, name)
            if identity.kind != "human" or self._is_known(identity):
                with suppress(Refusal), theirs.login(identity).connect() as client:
                    client.call(RevokeToken(split_token(theirs.token(identity))[0]))
                theirs.forget(identity)
                raise _not_for_a_new_person()
        except Refusal:
            shutil.rmtree(theirs.path, ignore_errors=True)
            raise
        return Account(identity.slot, folder)

    def _is_known(self, identity: Identity) -> bool:
        return any(one.key == identity.key for one in self.home.identities())

    def _offer(self, url: str, terms: Code) -> Offer:
        code = self.devices.offer(terms)
        return Offer(f"{url}/pair#{code}", code, terms, site.parse(url).is_local)

    def _own_warning(self, url: str, account: Account) -> str:
        if not (identity := self.identity(account)):
            raise signed_out()
        if identity.url == LOCAL:
            return _BESIDE_THE_RELAY
        host = links.parse(identity.url).host
        is_beside = host == site.parse(url).host or site.is_this_machine(host)
        return _BESIDE_THE_RELAY if is_beside else ""

    def _home_of(self, account: Account) -> Home:
        return Home(self.folder / "people" / account.joined) if account.joined else self.home


def signed_out() -> Refusal:
    return Refusal("not_signed_in", "This device is signed out. Pair it again.")


def _not_for_a_new_person() -> Refusal:
    return Refusal(
        "usage", "That invite is for an agent or a machine. Use one for a colleague or a guest."
    )
