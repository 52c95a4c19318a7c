from __future__ import annotations

from urllib.parse import urlsplit

from relay.errors import Refusal
from relay.protocol.webhooks import ListWebhooks, RemoveWebhook, SetWebhook, Webhook
from relay.rules import targets
from relay.rules.permissions import May
from relay.server.api.call import Call
from relay.server.api.operations import Operation
from relay.server.core.connection import Background
from relay.server.lifecycle import membership
from relay.store.rows import (
    WebhookRow,
)
from relay.webhooks import sending


@Operation(May.HUMAN)
def set_webhook(call: Call, op: SetWebhook) -> Background:
    member, target = call.me_or_my_agent(op.agent), targets.parse(op.url)
    if member.is_agent and op.format != "json":
        raise Refusal("usage", "An agent's webhook gets JSON. The other formats are for phones.")

    page = op.page.strip().rstrip("/")

    def check_target() -> None:
        try:
            sending.resolve(target, call.room.webhook_networks(member))
        except (OSError, UnicodeError):
            raise Refusal(
                "bad_webhook", f"The relay cannot resolve {target.host}. Check the URL."
            ) from None

    def store(_: None) -> Webhook:
        row = WebhookRow(id=member.id, url=op.url, secret=op.secret, format=op.format, page=page)
        membership.drop_webhook(call.room, member)
        call.room.directory.add_webhook(row)
        call.room.refresh(member.id)
        return _view(call, row)

    return Background(check_target, store)


@Operation(May.HUMAN, priority="essential")
def remove_webhook(call: Call, op: RemoveWebhook) -> None:
    member = call.me_or_my_agent(op.agent)
    if member.id not in call.room.directory.webhooks:
        raise Refusal("webhook_not_found", f"{member.address} has no webhook. Nothing changed.")
    membership.drop_webhook(call.room, member)


@Operation(May.HUMAN)
def list_webhooks(call: Call, op: ListWebhooks) -> list[Webhook]:
    rows = call.room.directory.webhooks.values()
    return [_view(call, row) for row in rows if call.room.members[row.id].human == call.me.id]


def _view(call: Call, row: WebhookRow) -> Webhook:
    url = urlsplit(row.url)
    member = call.room.members[row.id].address
    return Webhook(member, f"{url.scheme}://{url.netloc}", row.format, row.last_error)
