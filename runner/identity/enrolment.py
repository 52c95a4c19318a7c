"""Getting identities into a home, and keeping them in step with their relay."""

import getpass
import time
from collections.abc import Callable
from contextlib import suppress

from relay import names
from relay.errors import Refusal, next_step
from relay.proofs.keys import Keys, join_token, unwrap
from relay.protocol.machines import EnrolAgent
from relay.protocol.members import AddAgent, IssueToken, TieTokens
from relay.protocol.proofs import FindMember
from relay.protocol.session import Welcome, hash_secret, new_secret
from relay.text import fold
from relay.transport import links
from relay.transport.blocking import BlockingClient
from relay.transport.retry import locate
from runner import files
from runner.identity import local_relay
from runner.identity.home import LOCAL, Home, Identity, Login, in_agent_shell

KEYED_LINK = (
    "This link carries a key. Whoever made it can run anything through the agents that you serve "
    "with it, so use it only if you made it yourself. An invite from someone else needs no key."
)


def add_agent(
    home: Home, owner: Identity, name: str, channel: str = "", role: str = "", *, member: int = 0
) -> Identity:
    """Make `owner`'s agent unless it exists, put it in the channel, and store it.

    A machine gives the id of a `member` that it made before, which may have a new name by now.
    """
    home.check_writable()
    login, token = home.login(owner), new_secret()
    with login.connect() as client:
        if owner.kind == "machine":
            _check_own_channel(client.welcome, name, channel)
            added = client.call(EnrolAgent(name, token, role, member))
            name = added.name if added.id == member else name
        else:
            added = client.call(AddAgent(channel or owner.channel, name, token, role))
            _tie(client, [token])
        assert client.keys
        token = join_token(token, client.keys.for_agent(names.split_address(name)[0], added.id))
    with Login(login.url, token).connect() as client:
        return keep(home, owner.url, token, client.welcome)


def _tie(owner: BlockingClient, tokens: list[str]) -> None:
    """Make them end with the owner's: see `tying`."""
    with suppress(Refusal):  # by an older relay, or a full one: `announce_agents` tries again
        owner.call(TieTokens(list(map(hash_secret, tokens))))


def _check_own_channel(machine: Welcome, name: str, channel: str) -> None:
    if channel and names.channel_key(channel) != names.channel_key(machine.channel or ""):
        raise Refusal(
            "forbidden",
            f"This machine's agents join only #{machine.channel}. Make the agent there, and its "
            "owner can then add it to another channel.",
            next_step("add_to_channel", name=name, channel=channel),
        )


def _renew_agents(home: Home, machine: Identity) -> None:
    """A machine that is linked again has a new key, and the tokens that it made have ended."""
    name = home.keys(machine).machine
    for one in home.beside(machine):
        if one.kind == "agent" and one.org == machine.org and home.keys(one).machine == name:
            with suppress(Refusal):  # its name has gone to someone else
                add_agent(home, machine, one.name, member=one.member)


def _reissue_agents(home: Home, owner: Identity) -> None:
    """A home that was given up as lost is linked again: its agents' tokens ended with its own."""
    for one in home.beside(owner):
        if one.kind != "agent" or is_still_a_member(home, one):
            continue
        login, token = home.login(owner), new_secret()
        with suppress(Refusal), login.connect() as client:  # it was removed, or is another's
            if client.call(FindMember(one.address)).id == one.member:
                client.call(IssueToken(one.name, token))
                token = join_token(token, home.keys(owner).for_agent(one.name, one.member))
                with Login(login.url, token).connect() as agent:
                    home.store(one.url, token, agent.welcome, one.channel)


def join(
    home: Home,
    link: str,
    name: str | None = None,
    on_lost_key: Callable[[], object] = lambda: None,
    *,
    is_own: Callable[[], bool] = lambda: False,
) -> Identity:
    """Redeem an invite: for a human of this home who is on that relay, or else a new member.

    A host could put a key of their own in a guest's link. So one with a key is taken only if the
    user says that it `is_own`, and never with a `name`, which only a new member chooses.
    """
    url, secret = links.split_invite(link)
    url, key_secret = stored_url(home, url), links.key_secret(link)
    if key_secret and name:
        raise Refusal("usage", f"{KEYED_LINK} If it is yours, join without a name.")
    if key_secret and not is_own():
        raise Refusal("unconfirmed", "The link was not used. Ask for one that carries no key.")
    assumed = [] if in_agent_shell() else home.identities()
    for known in home.find(name) if name else assumed:
        is_there = known.kind == "human" and known.url == url
        if is_there and _redeem_for(home, known, secret, key_secret):
            return known
    return _redeem(home, url, secret, name, key_secret, on_lost_key)


def _redeem_for(home: Home, known: Identity, secret: str, key_secret: str) -> bool:
    """False if the invite is for someone else: another org's member, or an agent."""
    home.check_writable()
    try:
        login = home.login(known)
        # A revoked token would otherwise come back to life as a new member's.
        with login.connect() as client:
            name = client.welcome.me.name
        link = links.invite_link(locate(login.url), secret)
        with BlockingClient.joining(link, login.token, name) as client:
            welcome = client.welcome
    except Refusal as refusal:
        if refusal.code not in ("not_signed_in", "token_in_use"):
            raise
        return False
    if keys := _unpacked(welcome, key_secret):
        home.give_root(known, keys, home.keys(known))
        is_still_a_member(home, known)  # signing in tells the relay of its new key
        announce_agents(home, known)
    return True


def _unpacked(welcome: Welcome, key_secret: str) -> Keys | None:
    if not key_secret:
        return None
    keys = unwrap(key_secret, welcome.box) if welcome.box else None
    if not keys or keys.is_root != (welcome.me.kind == "human"):
        raise Refusal(
            "tampered",
            "The relay did not give the key that belongs to this link, so nothing was stored. "
            "Check that you have the whole link, or ask for a new one.",
        )
    return keys


def keep(
    home: Home, url: str, token: str, welcome: Welcome, channel: str = "", *, moved: bool = False
) -> Identity:
    """Store a member. A stored namesake there must have been renamed or removed meanwhile."""
    new = home.store(url, token, welcome, channel, moved=moved)
    others = [one for one in home.beside(new) if one != new]
    for one in others:
        if fold(one.address) == fold(new.address) and not is_still_a_member(home, one):
            home.forget(one, heir=new)
            if one.kind == "human":
                _forget_removed_agents(home, others)
    return new


def _forget_removed_agents(home: Home, identities: list[Identity]) -> None:
    """Agents are removed with their owner."""
    for one in identities:
        if one.kind == "agent" and not is_still_a_member(home, one):
            home.forget(one)


def is_still_a_member(home: Home, identity: Identity) -> bool:
    """Only the relay's word lets a token be dropped. A name that has changed is brought along."""
    client = None
    try:
        with home.login(identity).connect() as client:
            home.follow_rename(identity, client.welcome.me.name)
    except Refusal as refusal:
        return client is None or refusal.code != "not_signed_in"
    return True


def announce_agents(home: Home, owner: Identity) -> None:
    """Tell the relay which agents' tokens are here and, by signing in, which key each has."""
    agents = [one for one in home.beside(owner) if one.kind == "agent"]
    if live := [one for one in agents if is_still_a_member(home, one)]:
        with suppress(Refusal), home.login(owner).connect() as client:
            _tie(client, list(map(home.token, live)))


def follow_move(home: Home, identity: Identity, url: str) -> list[Identity]:
    """Point all that are stored for its relay at `url`, once that proves to be the same relay."""
    with Login(url, home.token(identity)).connect() as client:
        if client.welcome.relay != identity.relay:
            raise Refusal("usage", "Another relay answers there. Nothing was changed.")
    return [home.update(one, url=url) for one in home.beside(identity)]


def stored_url(home: Home, url: str) -> str:
    """LOCAL for the address of a relay that this home starts on demand, whose port may move."""
    on_demand = any(one.url == LOCAL for one in home.identities())
    return LOCAL if on_demand and url in local_relay.addresses(home.relay_folder) else url


def set_up_local(home: Home, name: str | None = None) -> Identity:
    """The local relay's human, made with the relay and #general if need be."""
    with files.lock(home.path / "set-up.lock"):
        local = [one for one in home.identities() if one.url == LOCAL]
        if human := next((one for one in local if one.kind == "human"), None):
            return human
        from relay.server.process import admin

        local_relay.url(home.relay_folder, create=not local)
        _, secret = links.split_invite(admin.invite(home.relay_folder))
        return _redeem(home, LOCAL, secret, name)


def _redeem(
    home: Home,
    url: str,
    secret: str,
    name: str | None,
    key_secret: str = "",
    on_lost_key: Callable[[], object] = lambda: None,
) -> Identity:
    home.check_writable()
    began = int(time.time())
    link, token = links.invite_link(locate(home.locator(url)), secret), new_secret()
    with BlockingClient.joining(link, token, name or _login_name()) as client:
        welcome = client.welcome
    token = join_token(token, _unpacked(welcome, key_secret))
    new = keep(home, url, token, welcome, moved=url == LOCAL)
    is_still_a_member(home, new)  # signing in tells the relay of its key
    if new.kind == "machine":
        _renew_agents(home, new)
    if new.kind == "human":
        _reissue_agents(home, new)
        announce_agents(home, new)
    if welcome.lost_key and not home.keys(new).issued < began:
        on_lost_key()
    return new


def _login_name() -> str:
    try:
        return names.from_label(getpass.getuser(), "me")
    except (KeyError, OSError):  # a container's user may have no name
        return "me"
