"""A post's body in each format, signed as Standard Webhooks specifies."""

from __future__ import annotations

import base64
import hmac
import re
from typing import NamedTuple
from urllib.parse import quote

from relay.protocol.frames import encode
from relay.protocol.model import Delivery, Message
from relay.text import clip, printable
from relay.webhooks.sending import Post

_PHONE_BYTES = 1000
_JSON = {"Content-Type": "application/json"}
_ZERO_WIDTH_SPACE = "\u200b"
# Where a fence could be closed early, or a whole room be called.
_ACTIVE = re.compile(r"(?<=`)(?=`)|(?<=@)(?=everyone|here|channel|all)", re.IGNORECASE)

Content = tuple[dict[str, str], bytes]  # headers and body


class Push(NamedTuple):
    id: str  # the same on every try, so that the receiver can drop a repeat
    kind: str
    message: Message
    delivery: Delivery
    page: str = ""  # the address of the member's web page

    @property
    def link(self) -> str:
        message = self.message
        return self.page and f"{self.page}/c/{quote(message.channel, safe='')}/{message.seq}"

    @property
    def title(self) -> str:
        sender = self.message.sender or "the relay"
        return f"{self.kind.capitalize()} from {sender} in #{self.message.channel}"

    @property
    def excerpt(self) -> str:
        return clip(printable(self.message.body), _PHONE_BYTES) or "(an attachment)"


def compose(push: Push, *, url: str, format: str, secret: str, now: float) -> Post:
    headers, body = _FORMATS[format](push)
    signed = {
        "webhook-id": push.id,
        "webhook-timestamp": str(int(now)),
        "webhook-signature": sign(secret, push.id, int(now), body),
    }
    return Post(url, headers | signed, body)


def sign(secret: str, message_id: str, sent_at: int, body: bytes) -> str:
    key = base64.b64decode(secret.removeprefix("whsec_"))
    signed = f"{message_id}.{sent_at}.".encode() + body
    return "v1," + base64.b64encode(hmac.digest(key, signed, "sha256")).decode()


def _json(push: Push) -> Content:
    data = {"message": push.message, "delivery": push.delivery}
    return _JSON, encode({"type": f"party.{push.kind}", "timestamp": push.message.ts, "data": data})


def _ntfy(push: Push) -> Content:
    # RFC 2047, which ntfy reads, keeps any name out of the header's syntax.
    title = f"=?UTF-8?B?{base64.b64encode(push.title.encode()).decode()}?="
    headers = {"Title": title, "Content-Type": "text/plain; charset=utf-8"}
    return headers | ({"Click": push.link} if push.link else {}), push.excerpt.encode()


def _slack(push: Push) -> Content:
    """Mattermost and Discord take this format too, and always read Markdown: hence the fence."""
    text = _ACTIVE.sub(_ZERO_WIDTH_SPACE, f"{push.title}\n{push.excerpt}")
    text = text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    text = f"```\n{text}\n```" + (push.link and f"\n<{push.link}>")
    return _JSON, encode({"text": text, "unfurl_links": False, "unfurl_media": False})


_FORMATS = {"json": _json, "ntfy": _ntfy, "slack": _slack}
