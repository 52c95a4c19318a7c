"""One fixed moment in a room, for pictures that never change.

A real relay stamps everything with its own clock, so here the replies come from a table.
Behaviour is tested elsewhere, against the real one.
"""

import asyncio
from pathlib import Path

from party_tui.demo import script
from party_tui.screen.machine import Machine
from party_tui.state.drafts import Drafts
from party_tui.state.store import RoomStore
from relay import wording
from relay.advice import shell
from relay.errors import next_step
from relay.protocol.channels import GetCharter
from relay.protocol.chat import History, Observe, Overview, Search, Who
from relay.protocol.digest import Digest, GetDigest, MarkLooked
from relay.protocol.mailbox import Inbox, InboxItem, MarkRead
from relay.protocol.model import (
    Attachment,
    Channel,
    Charter,
    Contract,
    Decision,
    Delivery,
    Member,
    Message,
    Page,
    Wrapup,
)
from relay.protocol.session import Welcome
from relay.protocol.steps import ReadSteps, StepPage
from relay.protocol.work import Spending, Story, Usage, Why, Work
from relay.protocol.wrapup import WrapupStatus
from runner.identity.home import Home, Identity
from tests.tui.seat import WatchedApp

NOW = wording.moment("2026-03-04T10:30:00Z")


def ago(seconds):
    return wording.timestamp(NOW - seconds)


def member(id, name, status, kind="agent", org="acme", **fields):
    awake = kind == "agent" and status in ("idle", "working")
    fields |= {"wakeable": awake, "via": "serve" if awake else None, "status": status}
    account = f"{org}:{'ann' if kind == 'agent' else name}"
    role = script.ROLES.get(name, "")
    return Member(id=id, name=name, org=org, kind=kind, account=account, role=role, **fields)


MEMBERS = [
    member(1, "ann", "listening", "human"),
    member(2, "lead", "idle"),
    member(3, "qa", "working", activity="Bash: pytest", queued=2),
    member(4, "backend", "idle"),
    member(5, "deploy", "blocked", hold="usage_limit", until=ago(-5400)),
    member(6, "nightly", "offline", last_seen=ago(7200), queued=1),
    member(7, "sam", "offline", "human", "globex", last_seen=ago(600)),
]


def message(seq, age, sender, body, *deliveries, **fields):
    sender = sender if "@" in sender else f"{sender}@acme"
    made = [
        Delivery(
            channel="general", seq=seq, id=seq * 10 + n, sender=sender, to=f"{to}@acme", **more
        )
        for n, (to, more) in enumerate(deliveries)
    ]
    is_agent = any(each.address == sender and each.kind == "agent" for each in MEMBERS)
    fields |= {"deliveries": made, "from_agent": is_agent, "thread": seq}
    return Message(channel="general", seq=seq, ts=ago(age), sender=sender, body=body, **fields)


def to(name, state, **fields):
    return name, {"state": state, **fields}


OFFLINE = {"reason": "offline", "since": ago(7200), "contract": Contract(ago(-23400))}
MESSAGES = [
    message(1, 90_000, "ann", script.SOAK, to("nightly", "queued", **OFFLINE)),
    message(
        2,
        900,
        "ann",
        "@backend @qa how should we retry?",
        to("backend", "replied", answer_seq=3, seconds=41, cost_usd=0.07, tokens=5200),
        to("qa", "replied", answer_seq=4, seconds=12, cost_usd=0.02, tokens=900),
    ),
    message(3, 860, "backend", "In place:\n```python\nsleep(2**n)  # 秒\n```", reply_to=2),
    message(4, 850, "qa", "| Way | Lost |\n| - | -: |\n| **outbox** | 0 |", reply_to=2),
    message(5, 700, "ann", script.DEPLOY, to("deploy", "failed", reason="timeout")),
    message(6, 600, "sam@globex", script.REPORT, attachments=[Attachment("errors.log", 2300, "")]),
    message(7, 60, "ann", script.HANDOFF, to("lead", "waiting_owner")),
    message(
        8,
        50,
        "lead",
        "@qa test this:\n```diff\n-cents = 100\n+cents = minor(currency)\n```",
        to("qa", "running", since=ago(12), activity="Bash: pytest", parent=70),
        reply_to=7,
    ),
    message(9, 5, "lead", "When should it ship?", kind="decision", reply_to=7),
]
WORK = [MESSAGES[index].deliveries[0] for index in (0, 6, 7)]
DECISION = Decision(
    channel="general",
    seq=9,
    sender="lead@acme",
    question="When should it ship?",
    options=["Now", "Tomorrow"],
    yours=True,
    ts=ago(5),
    about=7,
)
MAIL = {"kind": "message", "size": 64, "state": "queued", "reason": "unread", "owed": False}


def reply_to(op):
    match op:
        case Observe():
            general = Channel(name="general", last_seq=9, read_seq=9)
            return Overview([general, Channel(name="release", unread=12, mentions=1)], [DECISION])
        case History(channel="release"):
            return Page("release", [], False, 0)
        case History():
            return Page("general", list(MESSAGES), False, 1)
        case Search():
            return Page("general", [m for m in MESSAGES if op.words in m.body], False, 1)
        case Who():
            return MEMBERS
        case Work():
            return WORK
        case Why():
            (found,) = MESSAGES[op.seq - 1].deliveries
            fields = {"channel": "general", "seq": op.seq, "id": found.id, "to": found.to}
            story = f"{found.to} has it, and it is {found.state}."
            step = next_step("cancel", seq=op.seq)
            return [
                Story(
                    **fields,
                    state=found.state,
                    story=story,
                    next=shell.command(step),
                    next_step=step,
                )
            ]
        case Usage():
            return [Spending("backend@acme", "", 4, 200, 52_000, 0.61)]
        case Inbox():
            mail = {"channel": "release", "seq": 3, "ts": ago(300), "sender": "sam@globex"}
            return [InboxItem(**mail, subject="The 4.2 notes", **MAIL)]
        case GetCharter():
            return Charter("general", script.CHARTER, 3)
        case WrapupStatus():
            round_ = {"version": 2, "state": "open", "ready": ["lead@acme"], "waiting": ["qa@acme"]}
            return Wrapup(channel="general", seq=1, sender="ann@acme", **round_)
        case GetDigest():
            return Digest(since=ago(60), until=ago(0))
        case ReadSteps():
            return StepPage([], 0, 0, ended=True)
        case MarkRead() | MarkLooked():
            return None
    raise AssertionError(op)


class StagedClient:
    connected = True
    keys = None
    welcome = Welcome(MEMBERS[0], "relay", "acme", "epoch", owner_key="")

    async def start(self):
        self.on_connect()

    async def close(self):
        pass

    async def call(self, op):
        return await self.submit(op)

    def submit(self, op, *, then=lambda reply: None, **options):
        def arrive():
            future.set_result(reply := reply_to(op))
            then(reply)

        future = asyncio.get_running_loop().create_future()
        future.get_loop().call_soon(arrive)
        return future


def staged_app(folder: Path, theme="dark"):
    identity = Identity(relay="r", member=1, name="ann", org="acme", kind="human", url="", slot="")
    drafts = Drafts(folder)
    drafts.preferences.theme = theme
    store = RoomStore(StagedClient(), identity.address, "general", drafts)
    store.now = lambda: NOW
    return WatchedApp(store, Machine(Home(folder), identity))
