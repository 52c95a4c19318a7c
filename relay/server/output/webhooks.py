"""Each member's outbox of webhook pushes, sent in order."""

from __future__ import annotations

import functools
import logging

from relay.rules.states import BEGUN
from relay.server.core.room import Room
from relay.server.output import sight
from relay.server.output.views import Views
from relay.server.work import ledger
from relay.store.rows import DeliveryRow, PushRow, WebhookRow
from relay.webhooks import formats
from relay.webhooks.sending import Failure, Post, send

log = logging.getLogger("relay")

_RETRY_DELAYS = (1, 5, 30, 120)


def push_next(room: Room, member: int) -> None:
    store, attendance = room.store, room.attendance[member]
    if attendance.pushing:
        return
    webhook = room.directory.webhooks.get(member)
    while push := store.first(PushRow, "pushes_for", member):
        delivery = store.get(DeliveryRow, push.delivery)
        # Work that was retried meanwhile is handed over anew, and must not be pushed twice.
        handed_over = delivery.via == "webhook" and delivery.state in BEGUN
        if webhook and (handed_over if delivery.is_work else delivery.open):
            break
        store.delete(push)
        if handed_over:
            ledger.fail(room, delivery, "webhook_failed", "Its webhook was removed meanwhile.")
        room.stir(member)
    else:
        return
    store.assign(attendance, "pushing", True)
    post = _compose(room, webhook, delivery)
    work = functools.partial(send, post, room.settings.webhook_networks)

    def done(failure: Failure | None) -> None:
        attendance.pushing = False
        room.step(lambda: _sent(room, push.id, post.url, failure))

    room.batch.after_commit(lambda: room.host.in_thread("push", room.members[member], work, done))


def retry(room: Room, member: int) -> None:
    room.store.assign(room.attendance[member], "pushing", False)
    push_next(room, member)


def _sent(room: Room, push_id: int, url: str, failure: Failure | None) -> None:
    store = room.store
    push = store.get(PushRow, push_id)
    webhook = room.directory.webhooks.get(push.member)
    if webhook and webhook.url == url:  # it may have been replaced meanwhile
        store.update(webhook, last_error=failure and failure.cause)
        if failure and failure.gone:
            room.directory.drop_webhook(push.member)
            log.warning("removed a webhook of %s: it is gone", room.members[push.member].address)
    if failure and failure.retry_after is not None and push.tries < len(_RETRY_DELAYS):
        delay = max(_RETRY_DELAYS[push.tries], failure.retry_after)
        store.assign(room.attendance[push.member], "pushing", True)
        room.review_in(delay, "push_retry", push.member)
        store.update(push, tries=push.tries + 1)
        return
    store.delete(push)
    delivery = store.get(DeliveryRow, push.delivery)
    if failure:
        log.warning("gave up on a webhook of %s", room.members[push.member].address)
        if delivery.state == "running" and delivery.via == "webhook":
            detail = f"Its webhook did not take it: {failure.cause}"
            ledger.fail(room, delivery, "webhook_failed", detail)
    room.review("push", push.member)
    room.stir(push.member)


def _compose(room: Room, webhook: WebhookRow, delivery: DeliveryRow) -> Post:
    push = formats.Push(
        id=f"msg_{room.id}_{delivery.id}_{delivery.fence}",
        kind="request" if delivery.is_work else delivery.kind,
        message=sight.waking_message(room, delivery),
        delivery=Views(room).delivery(delivery),
    )
    return formats.compose(
        push, url=webhook.url, format=webhook.format, secret=webhook.secret, now=room.now()
    )
