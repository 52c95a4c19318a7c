"""What a tab's views draw from, and the small parts that they share."""

from __future__ import annotations

from dataclasses import dataclass, field
from datetime import tzinfo
from typing import Any, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from party_tui.state.phrases import Phrases, agent_colour
from party_tui.state.room import Room
from party_tui.state.store import RoomStore
from party_tui.web.access.accounts import Offer
from party_tui.web.access.devices import Device, Devices
from party_tui.web.advice import WEB
from party_tui.web.commands import Typing
from party_tui.web.route import Route
from party_tui.web.snapshots import Snapshots
from party_tui.web.views.html import Attribute, Child, Html, tag
from relay.errors import Refusal
from relay.protocol.frames import Op
from relay.protocol.model import Decision

R = TypeVar("R")


@dataclass
class View:
    """`drawn` keeps the HTML of each message, with what it was drawn from."""

    store: RoomStore
    snapshots: Snapshots
    devices: Devices
    device: Device
    route: Route
    push_key: str
    is_demo: bool
    zone: tzinfo | None
    key: str = ""  # what this browser must send beside its cookie
    typing: Typing = field(default_factory=Typing)
    offer: Offer | None = None
    unfolded: set[str] = field(default_factory=set)
    drawn: dict[int, tuple[Any, Html]] = field(default_factory=dict)
    counts_seconds: bool = False  # something on show does, so it is drawn again each second

    @property
    def room(self) -> Room:
        return self.store.room

    @property
    def phrases(self) -> Phrases:
        return Phrases(self.room, self.store.now(), self.zone)

    @property
    def is_guest(self) -> bool:
        return self.store.client.welcome.is_guest

    def explain(self, refusal: Refusal) -> str:
        if refusal.code == "sealed" and self.device.watch:
            return "Steps and changes are private, and this screen only watches."
        return WEB.explain(refusal)

    def shown(self, decision: Decision) -> Decision:
        """A call to approve is as private as the steps around it."""
        if not (self.device.watch and decision.call):
            return decision
        question = f"{self.room.short(decision.sender)} asks to go beyond its sandbox."
        return replace(decision, question=question, call=None, keeps=None)

    def read(self, op: Op[R], *name: str | int) -> R | None:
        return self.snapshots.get((type(op), *name), lambda: self.store.call(op))

    def here(self, page: str, seq: int = 0, query: str = "") -> str:
        return Route(page, self.room.here.name, seq, query).url

    def colour(self, address: str | None, agent: bool | None = None) -> str:
        agent = self.phrases.is_agent(address) if agent is None else agent
        return f"agent.c{agent_colour(address or '')}" if agent else "human"

    def name(self, address: str | None, agent: bool | None = None) -> Html:
        return tag(f"bdi.name.{self.colour(address, agent)}", self.room.short(address))

    def avatar(self, address: str | None, agent: bool | None = None) -> Html:
        initial = (address or "·")[0].upper()
        return tag(f"span.avatar.{self.colour(address, agent)}", initial, aria_hidden="true")

    def time(self, stamp: str) -> Html:
        return tag("time", self.phrases.clock(stamp), datetime=stamp)

    def button(self, label: Child, command: Struct, look: str = "", **more: Attribute) -> Html:
        """Nothing, on a device that may not press it."""
        if self.device.watch and not getattr(command, "harmless", False):
            return Html()
        return tag(f"button.{look}", label, data_do=command, **more)

    def form(self, command: Struct, *fields: Child, look: str = "") -> Html:
        """Its fields are added to the command under their names."""
        return Html() if self.device.watch else tag(f"form.{look}", fields, data_do=command)
