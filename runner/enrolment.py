"""Getting a new identity into a home: by an invite, as an agent, or with a local relay."""

import getpass

from relay import links, names
from relay.blocking import BlockingClient
from relay.errors import Refusal
from relay.protocol.members import AddAgent
from relay.protocol.session import new_secret
from relay.sending import locate
from runner import files, local_relay
from runner.home import LOCAL, Home, Identity, Login


def add_agent(
    home: Home, owner: Identity, name: str, channel: str = "", role: str = ""
) -> Identity:
    """Make `owner`'s agent unless it exists, put it in the channel, and store it."""
    home.check_writable()
    login, token = home.login(owner), new_secret()
    with login.connect() as client:
        client.call(AddAgent(channel or owner.channel, name, token, role))
    with Login(login.url, token).connect() as client:
        return home.store(owner.url, token, client.welcome)


def join(home: Home, link: str, name: str | None = None) -> Identity:
    """Redeem an invite: for a human of this home who is on that relay, or else a new member."""
    url, secret = links.split_invite(link)
    url = stored_url(home, url)
    for known in home.find(name) if name else home.identities():
        if known.kind == "human" and known.url == url and _redeem_for(home, known, secret):
            return known
    return _redeem(home, url, secret, name)


def _redeem_for(home: Home, known: Identity, secret: str) -> bool:
    """False if the invite is for someone else: another org's member, or an agent."""
    home.check_writable()
    try:
        login = home.login(known)
        # A revoked token would otherwise come back to life as a new member's.
        with login.connect() as client:
            name = client.welcome.me.name
        link = links.invite_link(locate(login.url), secret)
        with BlockingClient.joining(link, login.token, name) as client:
            return bool(client.welcome)
    except Refusal as refusal:
        if refusal.code not in ("not_signed_in", "token_in_use"):
            raise
        return False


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
        from relay.server import operator

        local_relay.url(home.relay_folder, create=not local)
        _, secret = links.split_invite(operator.invite(home.relay_folder))
        return _redeem(home, LOCAL, secret, name)


def _redeem(home: Home, url: str, secret: str, name: str | None) -> Identity:
    home.check_writable()
    link, token = links.invite_link(locate(home.locator(url)), secret), new_secret()
    with BlockingClient.joining(link, token, name or _login_name()) as client:
        return home.store(url, token, client.welcome, moved=url == LOCAL)


def _login_name() -> str:
    try:
        return names.from_label(getpass.getuser(), "me")
    except (KeyError, OSError):  # a container's user may have no name
        return "me"
