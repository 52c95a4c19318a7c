"""Open work and today's spending, in all my channels."""

from collections import defaultdict
from typing import NamedTuple

from msgspec.structs import replace

from relay.actions.options import awaits_verdict
from relay.protocol.model import OPEN_STATES, Delivery
from relay.protocol.work import Spending, Story


class WorkNode(NamedTuple):
    """`open_above` says, for each level down to this one, whether a later sibling follows."""

    delivery: Delivery
    open_above: tuple[bool, ...]


class WorkBoard:
    """A channel is in `open` and `usage` once its snapshot has arrived."""

    def __init__(self) -> None:
        self.open: dict[str, dict[int, Delivery]] = {}
        self.usage: dict[str, list[Spending]] = {}
        self.stories: dict[int, Story] = {}

    def track(self, delivery: Delivery) -> None:
        if (work := self.open.get(delivery.channel)) is None:
            return
        if (delivery.wakes and delivery.state in OPEN_STATES) or awaits_verdict(delivery):
            work[delivery.id] = delivery
        else:
            work.pop(delivery.id, None)
            self.stories.pop(delivery.id, None)

    def erase(self, channel: str, seq: int) -> None:
        for delivery in self.open.get(channel, {}).values():
            if delivery.seq == seq:
                delivery.summary = ""

    def forget(self, channel: str) -> None:
        self.open.pop(channel, None)
        self.usage.pop(channel, None)

    def tree(self, channel: str) -> list[WorkNode]:
        """Each delivery, followed by what it handed off."""
        work = self.open.get(channel, {})
        children: dict[int | None, list[Delivery]] = defaultdict(list)
        for key in sorted(work):
            parent = work[key].parent
            children[parent if parent in work else None].append(work[key])

        def grow(delivery: Delivery, open_above: tuple[bool, ...]) -> None:
            tree.append(WorkNode(delivery, open_above))
            for child in (handed := children.get(delivery.id, [])):
                grow(child, (*open_above, child is not handed[-1]))

        tree: list[WorkNode] = []
        for root in children[None]:
            grow(root, ())
        return tree

    def trees(self, first: str) -> list[WorkNode]:
        """Of every channel, starting with that one."""
        names = sorted(self.open, key=lambda name: (name != first, name))
        return [node for name in names for node in self.tree(name)]

    def spending(self) -> list[Spending]:
        """Each agent's, over all channels, the dearest first."""
        totals: dict[str, Spending] = {}
        for spent in (each for usage in self.usage.values() for each in usage):
            if not (total := totals.get(spent.agent)):
                totals[spent.agent] = replace(spent)
                continue
            total.turns += spent.turns
            total.seconds += spent.seconds
            total.tokens += spent.tokens
            if spent.cost_usd is not None:
                total.cost_usd = (total.cost_usd or 0) + spent.cost_usd
        return sorted(totals.values(), key=lambda s: (-(s.cost_usd or 0), -s.turns, s.agent))
