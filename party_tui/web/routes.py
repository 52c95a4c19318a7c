"""The server's HTTP: its guards, the page, pairing, the websocket and attachments."""

from __future__ import annotations

import asyncio
import gzip
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Annotated
from urllib.parse import quote

import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler
from msgspec import Meta, Struct

from party_tui.web import route
from party_tui.web.access import devices
from party_tui.web.access.accounts import signed_out
from party_tui.web.access.devices import Device
from party_tui.web.access.site import Site, split_secret
from party_tui.web.advice import WEB
from party_tui.web.assets import Assets, contents
from party_tui.web.hub import Hub
from party_tui.web.live.link import Link
from party_tui.web.live.tab import open_tab, zone_named
from party_tui.web.views.message import picture_type
from relay import limits
from relay.client import Client
from relay.errors import Refusal
from relay.protocol.chat import History
from relay.transport import transfer
from relay.transport.links import is_loopback
from runner.identity.home import Login

SIGNED_OUT = 4001  # a websocket's close code
_STATUS = {
    "not_signed_in": 401,
    "bad_code": 403,
    "forbidden": 403,
    "too_large": 413,
    "wrong_host": 421,
    "rate_limited": 429,
    "unreachable": 503,
    "no_token": 503,
}
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "default-src 'none'; frame-ancestors 'none'; sandbox",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
_TRANSFERS = 4  # at once for each member, since each holds its file in memory
_STALLED_SECONDS = 30
_PING_SECONDS = 45
_LARGEST_FORM = 4 * limits.KIB


class Pairing(Struct):
    code: Annotated[str, Meta(max_length=500)]
    name: Annotated[str, Meta(max_length=200)] = ""
    zone: Annotated[str, Meta(max_length=100)] = ""


class Routes:
    def __init__(self, hub: Hub) -> None:
        self._hub = hub
        self._assets = Assets()
        self._transfers: dict[devices.Account, asyncio.Semaphore] = {}

    def application(self) -> web.Application:
        @web.middleware
        async def guard(request: web.Request, handler: Handler) -> web.StreamResponse:
            try:
                self._check_origin(request)
                return await handler(request)
            except Refusal as refusal:
                problem = {"error": refusal.code, "message": WEB.explain(refusal)}
                status = (
                    404 if refusal.code.endswith("not_found") else _STATUS.get(refusal.code, 400)
                )
                if request.method == "GET":
                    return web.Response(text=problem["message"], status=status)
                return web.json_response(problem, status=status)
            except (ConnectionError, TimeoutError):  # usual on a phone, and not worth a traceback
                return web.Response(status=408)

        async def add_headers(request: web.Request, response: web.StreamResponse) -> None:
            for name, value in _HEADERS.items():
                response.headers.setdefault(name, value)

        app = web.Application(middlewares=[guard], client_max_size=_LARGEST_FORM)
        app.on_response_prepare.append(add_headers)
        app.add_routes(
            [
                *(web.get(path, self._asset) for path in self._assets.files),
                web.get("/offline", self._offline),
                web.get("/pair", self._pair_page),
                web.post("/pair", self._pair),
                web.get("/live", self._live),
                web.post("/upload", self._upload),
                web.get(r"/file/{channel}/{seq:[1-9]\d{0,11}}/{index:\d{1,2}}", self._download),
                web.get("/{path:.*}", self._page),
            ]
        )
        return app

    def _site(self, request: web.Request) -> Site:
        """Checking the name keeps out a foreign site that has pointed its own at this address."""
        if site := self._hub.site.as_called(request.headers.get("Host", "")):
            return site
        raise Refusal("wrong_host", f"This page is served only at {self._hub.site.url}.")

    def _check_origin(self, request: web.Request) -> None:
        site = self._site(request)
        acts = request.method not in ("GET", "HEAD") or request.path == "/live"
        if request.headers.get("Origin", None if acts else site.url) != site.url:
            raise Refusal("forbidden", f"That request did not come from {site.url}.")

    def _device(self, request: web.Request) -> Device:
        cookie = request.cookies.get(self._hub.site.cookie, "")
        if device := self._hub.devices.with_cookie(cookie + request.query.get("key", "")):
            return device
        raise signed_out()

    def _is_known(self, request: web.Request) -> bool:
        """A browser that loads a page sends only its cookie. The page's script adds the key."""
        return bool(self._hub.devices.named_by(request.cookies.get(self._hub.site.cookie, "")))

    def _set_cookie(self, response: web.StreamResponse, cookie: str) -> None:
        site = self._hub.site
        # Lax, so that a link in a notification opens its item. No GET changes anything.
        response.set_cookie(
            site.cookie,
            cookie,
            max_age=devices.UNUSED_FOR,
            secure=site.secure,
            httponly=True,
            samesite="Lax",
        )

    def _html(self, request: web.Request, html: str, status: int = 200) -> web.Response:
        socket = "ws" + self._site(request).url.removeprefix("http")
        policy = (
            f"default-src 'none'; script-src 'self'; style-src 'sha256-{self._assets.style_hash}'; "
            f"img-src 'self'; connect-src 'self' {socket}; manifest-src 'self'; "
            "base-uri 'none'; form-action 'self'; frame-ancestors 'none'"
        )
        headers = {"Content-Security-Policy": policy, "Content-Type": "text/html; charset=utf-8"}
        body = html.encode()
        if _takes_gzip(request):
            body, headers["Content-Encoding"] = gzip.compress(body, 6), "gzip"
        return web.Response(body=body, status=status, headers=headers)

    async def _asset(self, request: web.Request) -> web.Response:
        asset = self._assets.files[request.path]
        lasting = "max-age=31536000, immutable" if request.path == self._assets.script else ""
        headers = {
            "Content-Type": asset.content_type,
            "Cache-Control": lasting or "no-cache",
            "Content-Security-Policy": "default-src 'self'",
            "Vary": "Accept-Encoding",
        }
        if _takes_gzip(request):
            return web.Response(body=asset.gzipped, headers=headers | {"Content-Encoding": "gzip"})
        return web.Response(body=asset.data, headers=headers)

    async def _offline(self, request: web.Request) -> web.Response:
        return self._html(request, self._assets.frame(is_online=False))

    async def _page(self, request: web.Request) -> web.Response:
        if not (place := route.parse(request.raw_path)):
            raise Refusal("not_found", "There is no such page.")
        try:
            if "key" not in request.query and self._is_known(request):
                response = self._html(request, self._assets.frame(is_online=True))
            else:
                async with open_tab(self._hub, self._device(request), place) as tab:
                    tab.view.key = request.query.get("key", "")
                    await tab.go(place)
                    response = self._html(request, contents(tab.render()))
        except Refusal as refusal:
            if refusal.code != "not_signed_in":
                raise
            was_paired = self._hub.site.cookie in request.cookies
            return self._html(request, self._assets.pair(refusal.message * was_paired), 401)
        self._set_cookie(response, request.cookies[self._hub.site.cookie])  # each visit renews it
        return response

    async def _pair_page(self, request: web.Request) -> web.Response:
        note = "This browser was signed in before. A code replaces that." * self._is_known(request)
        return self._html(request, self._assets.pair(note))

    async def _pair(self, request: web.Request) -> web.Response:
        hub, source = self._hub, _source(request)
        try:
            form = msgspec.json.decode(await request.read(), type=Pairing)
        except (msgspec.DecodeError, RecursionError):
            raise Refusal("usage", "Type the code that you were given.") from None
        hub.guesses.check(source, time.monotonic())
        try:
            terms = hub.devices.terms_of(form.code)
        except Refusal:
            hub.guesses.record(source, time.monotonic())
            raise
        if terms.invite and not form.name.strip():
            return web.json_response({"needs_name": True, "message": terms.warning})
        label = devices.label_of(request.headers.get("User-Agent", ""))
        secret = await asyncio.to_thread(
            hub.accounts.pair, terms, form.name.strip(), label, form.zone
        )
        with suppress(Refusal):
            await asyncio.to_thread(hub.devices.forget, self._device(request).id)
        hub.notice_changes()
        cookie, key = split_secret(secret)
        response = web.json_response({"key": key})
        self._set_cookie(response, cookie)
        return response

    async def _live(self, request: web.Request) -> web.WebSocketResponse:
        socket = web.WebSocketResponse(heartbeat=_PING_SECONDS, max_msg_size=limits.FRAME)
        await socket.prepare(request)
        query = request.query
        place = route.parse(query.get("url", "")) or route.Route("home")
        reading = query.get("reading", "")
        try:
            device = await self._note_visit(self._device(request), query.get("zone", ""))
            await socket.send_json({"version": self._assets.version})
            async with open_tab(self._hub, device, place) as tab:
                tab.view.key = query.get("key", "")
                await Link(tab, socket).run(int(reading[:12]) if reading.isdecimal() else 0)
        except Refusal as refusal:
            # A browser cannot read why a handshake was refused, so it is told this way.
            await socket.close(code=SIGNED_OUT if refusal.code == "not_signed_in" else 1011)
        return socket

    async def _note_visit(self, device: Device, zone: str) -> Device:
        now, zone = time.time(), zone if zone_named(zone) else device.zone
        if zone != device.zone or now - device.seen > 5 * limits.MINUTE:
            await asyncio.to_thread(self._hub.devices.update, device.id, zone=zone, seen=now)
        return msgspec.structs.replace(device, zone=zone)

    def _turn_to_transfer(self, device: Device) -> asyncio.Semaphore:
        return self._transfers.setdefault(device.account, asyncio.Semaphore(_TRANSFERS))

    @asynccontextmanager
    async def _connected(self, login: Login) -> AsyncIterator[Client]:
        with self._hub.client(login) as client:
            await client.start(patient=False)
            yield client

    async def _upload(self, request: web.Request) -> web.Response:
        device, name = (
            self._device(request),
            transfer.safe_name(request.query.get("name", ""), hidden=True),
        )
        if device.watch:
            raise Refusal("forbidden", "This device only watches.")
        transfer.check_size(name, request.content_length or 0)
        login = await asyncio.to_thread(self._hub.accounts.login, device.account)
        async with self._turn_to_transfer(device):
            data = bytearray()
            while chunk := await asyncio.wait_for(request.content.readany(), _STALLED_SECONDS):
                data += chunk
                transfer.check_size(name, len(data))
            async with self._connected(login) as client:
                file_id = await client.run(transfer.upload(name, bytes(data)))
        return web.json_response({"id": file_id, "name": name})

    async def _download(self, request: web.Request) -> web.Response:
        device, where = self._device(request), request.match_info
        channel, seq, index = where["channel"], int(where["seq"]), int(where["index"])
        login = await asyncio.to_thread(self._hub.accounts.login, device.account, watch=True)
        async with self._turn_to_transfer(device), self._connected(login) as client:
            page = await client.call(History(channel, since=seq - 1, limit=1))
            files = [file for each in page.messages if each.seq == seq for file in each.attachments]
            if index >= len(files):
                raise Refusal("not_found", "There is no such file. It may have been erased.")
            file = files[index]
            # The browser keeps it, but must ask each time whether it may still show it.
            headers = {"Cache-Control": "private, no-cache", "ETag": f'"{quote(file.sha256)}"'}
            if request.headers.get("If-None-Match") == headers["ETag"]:
                return web.Response(status=304, headers=headers)
            data = await client.run(transfer.download(channel, seq, index, file))
        picture, name = picture_type(file), quote(transfer.safe_name(file.name), safe="")
        headers["Content-Type"] = picture or "application/octet-stream"
        shown = "inline" if picture else "attachment"
        headers["Content-Disposition"] = f"{shown}; filename*=UTF-8''{name}"
        return web.Response(body=data, headers=headers)


def _takes_gzip(request: web.Request) -> bool:
    return "gzip" in request.headers.get("Accept-Encoding", "")


def _source(request: web.Request) -> str:
    """A proxy on this machine adds the browser's address last."""
    peer = request.remote or ""
    forwarded = request.headers.get("X-Forwarded-For", "").rpartition(",")[2].strip()
    return forwarded if forwarded and is_loopback(peer) else peer
