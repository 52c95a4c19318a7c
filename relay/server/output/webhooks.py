"""Each member's outbox of webhook pushes, sent in order."""

from __future__ import annotations

import functools
import logging

from relay.rules.states import BEGUN
from relay.server.core.room import Room
from relay.server.lifecycle import membership
from relay.server.log import mail, messages
from relay.server.output import wakeups
from relay.server.work import dispatch, endings, ledger
from relay.store.deliveries import DeliveryRow, WorkRow
from relay.store.rows import MemberRow, PushRow, WebhookRow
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
        delivery = ledger.get(room, push.delivery)
        if _is_due(room, delivery, has_webhook=bool(webhook)) and webhook:
            break
        store.delete(push)
        room.refresh(member)
    else:
        return
    store.assign(attendance, "pushing", True)
    post = _compose(room, webhook, delivery)
    work = functools.partial(send, post, room.webhook_networks(room.members[member]))

    def done(failure: Failure | None) -> None:
        attendance.pushing = False
        room.run_unit(lambda: _sent(room, push.id, post.url, failure))

    room.batch.after_commit(lambda: room.host.in_thread("push", room.members[member], work, done))


def _is_due(room: Room, delivery: DeliveryRow, *, has_webhook: bool) -> bool:
    """Work that can no longer be pushed is failed."""
    if not isinstance(delivery, WorkRow):
        return delivery.open
    if not _is_handed_over(delivery):
        return False  # if it was retried meanwhile, it is handed over anew
    if delivery.restored:
        dispatch.fail_as_restored(room, delivery)
    elif not has_webhook:
        endings.fail(room, delivery, "webhook_failed", "Its webhook was removed meanwhile.")
    return delivery.open


def _is_handed_over(work: WorkRow) -> bool:
    return work.via == "webhook" and work.state in BEGUN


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
            membership.drop_webhook(room, room.members[push.member])
            _report_gone(room, room.members[push.member], ledger.get(room, push.delivery).channel)
            log.warning("removed a webhook of %s: it is gone", room.members[push.member].address)
    if failure and failure.retry_after is not None and push.tries < len(_RETRY_DELAYS):
        delay = max(_RETRY_DELAYS[push.tries], failure.retry_after)
        store.assign(room.attendance[push.member], "pushing", True)
        room.schedule_in(delay, "push_retry", push.member)
        store.update(push, tries=push.tries + 1)
        return
    store.delete(push)
    delivery = ledger.get(room, push.delivery)
    if failure:
        log.warning("gave up on a webhook of %s", room.members[push.member].address)
        if isinstance(delivery, WorkRow) and _is_handed_over(delivery):
            detail = f"Its webhook did not take it: {failure.cause}"
            endings.fail_as_reported(room, delivery, "webhook_failed", detail)
    room.schedule("push", push.member)
    room.refresh(push.member)


def _report_gone(room: Room, member: MemberRow, met_in: int) -> None:
    """To its owner, in a channel that shows nobody a new name."""
    owner, seats = room.members[member.human], room.directory.seats_in
    channels = room.channels[met_in], *room.directory.channels_of(owner)
    usable = [one for one in channels if owner.id in seats[one.id] and not one.archived]
    if channel := min(usable, key=lambda one: member.id not in seats[one.id], default=None):
        whose = member.address if member.id in seats[channel.id] else f"an agent of {owner.address}"
        text = f"The webhook of {whose} was removed, since its receiver answered 410 Gone."
        mail.send(room, messages.notice(room, channel.id, text), owner.id, "failure")


def _compose(room: Room, webhook: WebhookRow, delivery: DeliveryRow) -> Post:
    fence = delivery.fence if isinstance(delivery, WorkRow) else 0
    push_id = f"msg_{room.id}_{delivery.id}_{fence}"
    push = formats.Push(push_id, *wakeups.waking(room, delivery), webhook.page)
    return formats.compose(
        push, url=webhook.url, format=webhook.format, secret=webhook.secret, now=room.now()
    )
