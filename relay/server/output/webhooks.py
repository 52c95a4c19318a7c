"""Webhooks: an outbox for each member, sent in order, signed as Standard Webhooks specifies."""

from __future__ import annotations

import base64
import hmac
import logging
import socket
import threading
from collections.abc import Sequence
from typing import Any, NamedTuple
from urllib.parse import quote, urljoin

from relay.errors import Refusal
from relay.protocol.frames import encode
from relay.rules import targets
from relay.rules.states import BEGUN
from relay.server.core.room import Room
from relay.server.output import sight
from relay.server.output.views import Views
from relay.server.work import ledger
from relay.store.rows import DeliveryRow, PushRow, WebhookRow
from relay.text import clip, one_line, printable
from relay.wording import timestamp

log = logging.getLogger("relay")

_RETRY_DELAYS = (1, 5, 30, 120)
_DEADLINE = 10
_REDIRECTS = 3
_PHONE_BYTES = 1000


class Post(NamedTuple):
    url: str
    headers: dict[str, str]
    body: bytes


def sign(secret: str, message_id: str, sent_at: int, body: bytes) -> str:
    key = base64.b64decode(secret.removeprefix("whsec_"))
    signed = f"{message_id}.{sent_at}.".encode() + body
    return "v1," + base64.b64encode(hmac.digest(key, signed, "sha256")).decode()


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
    post, networks = _compose(room, webhook, delivery), room.settings.webhook_networks

    def done(error: Any) -> None:
        attendance.pushing = False
        room.step(lambda: _sent(room, push.id, error))

    room.batch.after_commit(lambda: room.host.in_thread("push", lambda: send(post, networks), done))


def retry(room: Room, member: int) -> None:
    room.store.assign(room.attendance[member], "pushing", False)
    push_next(room, member)


def _sent(room: Room, push_id: int, error: Exception | None) -> None:
    store = room.store
    push = store.get(PushRow, push_id)
    problem = error and one_line(str(error) or type(error).__name__, 200)
    if webhook := room.directory.webhooks.get(push.member):
        store.update(webhook, last_error=problem)
    if error and not isinstance(error, Refusal) and push.tries < len(_RETRY_DELAYS):
        store.assign(room.attendance[push.member], "pushing", True)
        room.review_in(_RETRY_DELAYS[push.tries], "push_retry", push.member)
        store.update(push, tries=push.tries + 1)
        return
    store.delete(push)
    delivery = store.get(DeliveryRow, push.delivery)
    if error:
        log.warning("gave up on a webhook of %s", room.members[push.member].address)
        if delivery.state == "running" and delivery.via == "webhook":
            ledger.fail(room, delivery, "webhook_failed", f"Its webhook did not take it: {problem}")
    room.review("push", push.member)
    room.stir(push.member)


def _compose(room: Room, webhook: WebhookRow, delivery: DeliveryRow) -> Post:
    views = Views(room)
    message = sight.waking_message(room, delivery)
    kind = "request" if delivery.is_work else delivery.kind
    title = f"{kind.capitalize()} from {message.sender or 'the relay'} in #{message.channel}"
    text = clip(printable(message.body), _PHONE_BYTES) or "(an attachment)"
    headers = {"Content-Type": "application/json"}
    if webhook.format == "ntfy":
        # RFC 2047, which ntfy reads, keeps any name out of the header's syntax.
        headers = {"Title": f"=?UTF-8?B?{base64.b64encode(title.encode()).decode()}?="}
        body = text.encode()
    elif webhook.format == "slack":
        plain = f"{title}\n{text}".replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
        body = encode({"text": plain, "mrkdwn": False})
    else:
        data = {"message": message, "delivery": views.delivery(delivery)}
        body = encode({"type": f"party.{kind}", "timestamp": timestamp(room.now()), "data": data})
    # The same id on every try, so that the receiver can drop a repeat.
    message_id, sent_at = f"msg_{room.id}_{delivery.id}_{delivery.fence}", int(room.now())
    headers |= {
        "webhook-id": message_id,
        "webhook-timestamp": str(sent_at),
        "webhook-signature": sign(webhook.secret, message_id, sent_at, body),
    }
    return Post(webhook.url, headers, body)


def resolve(target: targets.Target, allowed: Sequence[targets.Network]) -> list[str]:
    """Its addresses, all of them checked. Connect to these, never to the name again."""
    found = socket.getaddrinfo(target.host, target.port, type=socket.SOCK_STREAM)
    addresses = [str(entry[4][0]) for entry in found]
    for address in addresses:
        targets.check_address(address, allowed)
    return addresses


def send(post: Post, allowed: Sequence[targets.Network]) -> None:
    """Blocks. A `Refusal` is final; any other error is worth another try."""
    url = post.url
    for _ in range(_REDIRECTS + 1):
        target = targets.parse(url)
        status, location = _exchange(target, resolve(target, allowed), post)
        if 200 <= status < 300:
            return
        if status in (307, 308) and location:
            url = urljoin(url, quote(location, safe="%/:?&=#[]@!$'()*+,;"))
            if target.secure and not targets.parse(url).secure:
                raise Refusal("bad_webhook", "It redirects from https to http.")
        elif status in (408, 429) or status >= 500:
            raise OSError(f"HTTP {status}")
        else:
            raise Refusal("bad_webhook", f"HTTP {status}")
    raise Refusal("bad_webhook", "It redirects too often.")


def _exchange(target: targets.Target, addresses: list[str], post: Post) -> tuple[int, str | None]:
    import http.client
    import ssl

    raw = _connect(addresses, target.port)
    # A timeout on each read would let a slow drip go on for ever.
    with raw, raw.dup() as handle:
        deadline = threading.Timer(_DEADLINE, handle.shutdown, [socket.SHUT_RDWR])
        deadline.daemon = True
        deadline.start()
        connection = http.client.HTTPConnection(target.host, target.port)
        connection.default_port = 443 if target.secure else 80
        try:
            connection.sock = raw
            if target.secure:
                context = ssl.create_default_context()
                connection.sock = context.wrap_socket(raw, server_hostname=target.host)
            connection.request("POST", target.path, post.body, post.headers)
            response = connection.getresponse()
            return response.status, response.getheader("Location")
        finally:
            deadline.cancel()
            connection.close()


def _connect(addresses: list[str], port: int) -> socket.socket:
    for address in addresses[:3][:-1]:
        try:
            return socket.create_connection((address, port), _DEADLINE)
        except OSError:
            continue
    return socket.create_connection((addresses[:3][-1], port), _DEADLINE)
