"""The party home: this machine's identities, and which of them a command acts as."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from relay import names
from relay.errors import Refusal, next_step
from relay.proofs.keys import Keys, join_token, split_token
from relay.text import fold, one_line
from runner import files, job
from runner.identity import local_relay, tokens
from runner.identity.key_store import KeyStore

if TYPE_CHECKING:
    from relay.protocol.model import Member
    from relay.protocol.session import Welcome
    from relay.transport.blocking import BlockingClient
    from relay.transport.retry import Locator

VERSION = 1
LOCAL = "local"  # in place of a URL: the relay of this home's own data
# Coding agents set these in the shells that their models use.
AGENT_SHELL = ("CLAUDECODE", "CODEX_THREAD_ID", "CODEX_SANDBOX", "CURSOR_AGENT", "GEMINI_CLI")


class Identity(Struct, frozen=True, kw_only=True):
    """A member of one relay. `slot` names its token, in the keyring or the tokens folder."""

    relay: str
    member: int
    name: str
    org: str
    kind: str
    url: str
    slot: str
    channel: str = ""  # empty: the one joined first

    @property
    def address(self) -> str:
        return f"{self.name}@{self.org}"

    @property
    def key(self) -> str:
        """What `--as` takes to mean this member whatever it is called later."""
        return f"{self.relay}:{self.member}"

    @property
    def place(self) -> str:
        """The relay's host and port, or "local"."""
        return self.url.split("/")[2] if "//" in self.url else self.url

    @property
    def label(self) -> str:
        """What `--as` takes when two relays have the same address."""
        return f"{self.address}/{self.place}"


class Login(Struct):
    """All that it takes to connect. There is no `identity` inside a job.

    `token` comes with its keys, which a client takes off it and never sends.
    """

    url: Locator
    token: str
    channel: str = ""
    identity: Identity | None = None
    home: Path | None = None

    def __repr__(self) -> str:
        return f"Login({self.identity})"

    @property
    def is_local(self) -> bool:
        return bool(self.identity and self.identity.url == LOCAL)

    def connect(self) -> BlockingClient:
        from relay.proofs.prover import Prover
        from relay.transport.blocking import BlockingClient
        from runner.identity.clients import AgentClient, ShownFile

        client: BlockingClient
        if self.identity and self.home and self.identity.kind == "agent":
            client = AgentClient(self.url, self.token, self.home)
        else:
            client = BlockingClient(self.url, self.token)
        if self.identity and self.home and isinstance(client.prover, Prover):
            client.prover.shown = ShownFile(self.home / "proofs" / f"{self.identity.slot}.shown")
        return client


class _Stored(Struct):
    version: int = VERSION
    default: str = ""  # a slot
    identities: list[Identity] = []


class Home:
    def __init__(self, path: Path | None = None) -> None:
        self.path = Path(os.path.expanduser(path or _default_path())).absolute()
        self.relay_folder = self.path / "relay"
        self.tokens_folder = self.path / "tokens"
        self.key_store = KeyStore(self.path / "keys", self.tokens_folder)
        self._file = self.path / "identities.json"

    def identities(self) -> list[Identity]:
        return self._read().identities

    def revision(self) -> int:
        """It changes whenever an identity or an owner key may have."""
        try:
            return self._file.stat().st_ctime_ns
        except OSError:
            return 0

    def default(self) -> Identity | None:
        stored = self._read()
        chosen = (one for one in stored.identities if one.slot == stored.default)
        return next(chosen, stored.identities[0] if stored.identities else None)

    def find(self, name: str) -> list[Identity]:
        """Those that `name`, `name@org`, a label or a key can mean."""
        wanted = fold(name).strip().removeprefix("@")
        return [
            one
            for one in self.identities()
            if wanted in map(fold, (one.name, one.address, one.label, one.key))
        ]

    def shortest_name(self, identity: Identity) -> str:
        """What `--as` takes to mean this one and no other."""
        spellings = identity.address, identity.label
        return next((name for name in spellings if self.find(name) == [identity]), identity.key)

    def agent_beside(self, other: Identity, name: str) -> Identity | None:
        """The stored agent of that name on the relay of `other`."""
        return next((a for a in self.find(name) if a.kind == "agent" and a.url == other.url), None)

    def named(self, name: str) -> Identity:
        """Of namesakes on several relays, the one on the default identity's relay."""
        found = self.find(name)
        if len(found) > 1 and (default := self.default()):
            found = [one for one in found if one.url == default.url] or found
        if len(found) > 1:
            choices = " or ".join(map(self.shortest_name, found))
            raise Refusal("usage", f"'{one_line(name)}' is ambiguous here. Say {choices}.")
        if not found:
            near = names.suggestion(name, (one.name for one in self.identities()))
            raise Refusal(
                "not_signed_in",
                f"No identity called '{one_line(name)}' is stored in {self.path}.{near}",
                next_step("list_identities"),
            )
        return found[0]

    def choose(self, as_name: str | None = None) -> Identity:
        """`--as`, else PARTY_AS, else the default. Refused inside a job, which has none."""
        job.refuse_in_job("use another identity")
        if name := as_name or os.environ.get("PARTY_AS"):
            return self.named(name)
        if not (identity := self.default()):
            raise Refusal(
                "not_signed_in",
                f"There is no identity in {self.path} yet.",
                next_step("init_or_join"),
            )
        if identity.kind != "agent" and in_agent_shell():
            agents = ", ".join(one.name for one in self.identities() if one.kind == "agent")
            raise Refusal(
                "not_signed_in",
                f"This is a coding agent's shell, so party does not assume that it is "
                f"{identity.name}. Name your agent"
                + (f" ({agents})." if agents else ", once your owner has made one."),
                next_step("act_as"),
            )
        return identity

    def acting(self, as_name: str | None = None) -> Login:
        """The job that this process is part of, or else the identity that `choose` gives."""
        if not as_name and (turn := job.current()):
            return Login(turn.url, turn.whole_token, turn.channel)
        return self.login(self.choose(as_name))

    def login(self, identity: Identity) -> Login:
        token = join_token(self.token(identity), self.keys(identity))
        return Login(self.locator(identity.url), token, identity.channel, identity, self.path)

    def keys(self, identity: Identity) -> Keys:
        """One that was stored before there were keys gets them now."""
        if keys := self.key_store.fetch(identity.slot, identity.address):
            return keys
        if identity.kind == "agent":
            identity = self._as_named_now(identity)
        # Nothing says whether a relay elsewhere is this human's own company's.
        made = self._make_keys(identity, colleagues=identity.url == LOCAL)
        with self._editing():
            if not (keys := self.key_store.fetch(identity.slot, identity.address)):
                self.key_store.store(identity.slot, keys := made)
        from runner.identity.tying import tie_old_agents

        tie_old_agents(self, identity)
        return keys

    def beside(self, identity: Identity) -> list[Identity]:
        """All that are stored for its relay, itself included."""
        place = identity.url, identity.relay
        return [one for one in self.identities() if (one.url, one.relay) == place]

    def give_root(self, human: Identity, root: Keys, old: Keys | None) -> list[Identity]:
        """Returns the agents here that get new keys: those of the `old` root, or of none."""
        if old:
            known = {one.id: one for one in (*root.former, replace(old, former=()), *old.former)}
            root = replace(root, former=tuple(one for one in known.values() if one.id != root.id))
        with self._editing():  # which changes the `revision`
            self.key_store.store(human.slot, root)
        renewed = []
        for one in self.beside(human):
            keys = self.key_store.fetch(one.slot, one.address) if one.kind == "agent" else None
            if keys and one.org == human.org and keys.id in {"", old and old.id} - {root.id}:
                renewed.append(agent := self._as_named_now(one))
                self.key_store.store(agent.slot, root.for_agent(agent.name, agent.member))
        return renewed

    def _as_named_now(self, agent: Identity) -> Identity:
        """A key is for one name, and no proof of a rename from before that key counts."""
        with suppress(Refusal):
            return self.follow_rename(agent, self._ask_who(agent).name)
        return agent

    def _ask_who(self, identity: Identity) -> Member:
        """With whatever keys it has, which may be none yet."""
        keys = self.key_store.fetch(identity.slot, identity.address)
        login = Login(self.locator(identity.url), join_token(self.token(identity), keys))
        with login.connect() as client:
            return client.welcome.me

    def _make_keys(self, identity: Identity, *, colleagues: bool, owner: str = "") -> Keys:
        """A human's root, or an agent's keys from its `owner`'s (`org:name`) if those are here."""
        if identity.kind == "human":
            return Keys.new_root(identity.org, colleagues)
        if identity.kind == "machine":  # linked with no key: nobody can prove anything to it
            return replace(Keys.new_root(identity.org).for_machine(identity.name), id="")
        humans = [one for one in self.beside(identity) if one.kind == "human"]
        if len(humans) > 1 and not owner:
            owner = self._ask_who(identity).account
        for human in humans:
            if human.org == identity.org and owner in ("", f"{human.org}:{human.name}"):
                return self.keys(human).for_agent(identity.name, identity.member)
        return Keys.lone(identity.name, identity.member, identity.org)

    def token(self, identity: Identity) -> str:
        """May wait some seconds on the keyring: keep it off an event loop."""
        return tokens.fetch(self.tokens_folder, identity.slot, identity.address)

    def locator(self, url: str) -> Locator:
        return local_relay.locator(self.relay_folder) if url == LOCAL else url

    def store(
        self, url: str, token: str, welcome: Welcome, channel: str = "", *, moved: bool = False
    ) -> Identity:
        """Keep a member, in place of the same member at the same address.

        Any server can claim any relay's id, so only the user's word (`moved`) lets an
        identity at another address be replaced.
        """
        me = welcome.me
        new = Identity(
            relay=welcome.relay,
            member=me.id,
            name=me.name,
            org=me.org,
            kind=me.kind,
            url=url,
            slot=os.urandom(8).hex(),
            channel=channel,
        )
        self.check_writable()
        token, keys = split_token(token)
        tokens.store(self.tokens_folder, new.slot, token)

        def replaces(old: Identity) -> bool:
            return old.key == new.key and (moved or old.url == url)

        before = next(filter(replaces, self.identities()), None)
        had = self.key_store.fetch(before.slot, before.address) if before else None
        if not keys or (had and had.secret == keys.secret):
            keys = had or self._make_keys(new, colleagues=me.org == welcome.org, owner=me.account)
        if keys.is_root:
            self.give_root(new, keys, had)
        else:
            self.key_store.store(new.slot, keys)
        with self._editing() as stored:
            replaced = list(filter(replaces, stored.identities))
            at = stored.identities.index(replaced[0]) if replaced else len(stored.identities)
            stored.identities = [old for old in stored.identities if not replaces(old)]
            stored.identities.insert(at, new)
            if any(old.slot == stored.default for old in replaced):
                stored.default = new.slot
        for old in replaced:
            self.key_store.erase(old.slot)
            tokens.erase(self.tokens_folder, old.slot)
        return new

    def use(self, identity: Identity) -> None:
        with self._editing() as stored:
            stored.default = identity.slot

    def follow_rename(self, identity: Identity, name: str) -> Identity:
        """Call with `welcome.me.name` after connecting. It writes only if that has changed.

        A home that cannot be written does not fail the command: a later one tries again.
        """
        if name == identity.name:
            return identity
        try:
            return self.update(identity, name=name)
        except Refusal:
            return msgspec.structs.replace(identity, name=name)

    def update(self, identity: Identity, **fields: str) -> Identity:
        def changed(one: Identity) -> Identity:
            return replace(one, **fields) if one.slot == identity.slot else one

        with self._editing() as stored:
            stored.identities = list(map(changed, stored.identities))
        return changed(identity)

    def forget(self, identity: Identity, heir: Identity | None = None) -> bool:
        """`heir` becomes the default, if this one was. False if the keyring did not answer."""
        with self._editing() as stored:
            if heir and identity == self.default():
                stored.default = heir.slot
            stored.identities = [one for one in stored.identities if one.slot != identity.slot]
        self.key_store.erase(identity.slot)
        return tokens.erase(self.tokens_folder, identity.slot)

    def check_writable(self) -> None:
        """Before an invite is spent, or a token made, for an identity that could not be kept."""
        job.refuse_in_job("store an identity")
        with self._editing():
            pass

    @contextmanager
    def _editing(self) -> Iterator[_Stored]:
        with files.lock(self.path / "identities.lock"):
            yield (stored := self._read())
            files.replace(self._file, msgspec.json.format(msgspec.json.encode(stored)) + b"\n")

    def _read(self) -> _Stored:
        return files.load(self._file, _Stored, VERSION, "Repair it, or move it away and rejoin.")


def in_agent_shell() -> bool:
    return any(map(os.environ.get, AGENT_SHELL))


def _default_path() -> Path:
    if path := os.environ.get("PARTY_HOME"):
        return Path(path)
    if sys.platform == "linux" and "XDG_DATA_HOME" not in os.environ and os.environ.get("HOME"):
        # What platformdirs would say, which takes an eighth of a command's time to import.
        return Path.home() / ".local/share/party-tui"
    from platformdirs import user_data_path

    return user_data_path("party-tui")
