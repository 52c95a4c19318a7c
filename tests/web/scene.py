"""A real relay and `party web`, and a browser without the browser: HTTP and the websocket."""

import gzip
import http.client
import json
import os
import socket
import ssl
import sys
import time
from contextlib import ExitStack
from html.parser import HTMLParser
from typing import NamedTuple
from unittest import mock
from urllib.parse import urlencode, urlsplit

from websockets.sync.client import connect

from relay.protocol.chat import History, Send
from relay.protocol.members import Invite
from relay.protocol.session import new_secret
from relay.transport import links
from relay.transport.blocking import BlockingClient
from relay.transport.shared_tls import SharedSocket
from runner.identity import enrolment
from runner.identity.home import Home
from tests.party import Party
from tests.support import PATIENCE


class Scene(ExitStack):
    """The home of `ann`, who is admin of acme, and her colleague `raj`."""

    def __init__(self, root):
        super().__init__()
        self.root = root
        self.enter_context(mock.patch.dict(os.environ, PARTY_KEYRING="off"))
        self.party = self.enter_context(Party(root / "ann"))
        self.home = Home(self.party.home)
        self.relay_port = 0
        self.identity = enrolment.join(self.home, self.start_relay()["invite"], "ann")
        self.ann = self.enter_context(self.home.login(self.identity).connect())
        self.raj = self.join("raj")

    def start_relay(self, *flags):
        where = "--data", self.root / "relay", "--listen", f"127.0.0.1:{self.relay_port}"
        self.relay = self.party.start("relay", *where, "--org", "acme", "--rate", "0", *flags)
        printed = json.loads(self.relay.stdout.readline())
        self.relay_port = urlsplit(printed["url"]).port
        return printed

    def serve(self, *flags, port=0):
        """Start `party web`. What it logs goes to the test's own standard error."""
        listen = "--listen", f"127.0.0.1:{port}"
        self.web = self.party.start("web", *listen, *flags, "--json", stderr=sys.__stderr__)
        printed = json.loads(self.web.stdout.readline())
        self.url, self.link = printed["url"], printed.get("pair")
        return self

    def restart_web(self, *flags):
        self.web.kill()
        self.web.wait()
        self.serve(*flags, port=urlsplit(self.url).port)

    def invite(self, org=""):
        request = Invite("general", new_secret(), "guest" if org else "colleague", org)
        return links.invite_link(self.ann.call(request).url, request.secret)

    def join(self, name, org=""):
        client = self.enter_context(BlockingClient.joining(self.invite(org), new_secret(), name))
        assert client.welcome
        return client

    def agent(self, name):
        """One of ann's, to be worked by hand."""
        return self.enter_context(self.home.login(self._add_agent(name)).connect())

    def runner(self, name, script, folder=None, *flags):
        """One of ann's agents, served for real, whose turn is a shell script."""
        self._add_agent(name)
        (folder := folder or self.root / name).mkdir(exist_ok=True)
        options = "--as", name, "--runner", "command", "--workspace", folder, *flags
        return self.party.start("serve", *options, "--", "sh", "-c", script, stderr=sys.__stderr__)

    def _add_agent(self, name):
        identity = enrolment.add_agent(self.home, self.identity, name, "general")
        # A blocking client hears which agents it can prove a request to when it signs in.
        self.ann = self.enter_context(self.home.login(self.identity).connect())
        return identity

    def say(self, who, text, channel="general", **fields):
        return who.call(Send(channel, text, **fields))

    def said(self, channel="general"):
        return self.ann.call(History(channel, limit=1000)).messages

    def pair_link(self, *flags):
        return self.party.one("web", "pair", *flags)["pair"]

    def visitor(self, link=None, **fields):
        """Signed in by a link: by default, the one that the server printed."""
        visitor = Visitor(self)
        response = visitor.pair(link or self.link, **fields)
        assert response.status == 200, response.body
        return visitor


class Response(NamedTuple):
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)


class Visitor:
    def __init__(self, scene, tls=None, port=None):
        self.scene = scene
        self.url = scene.url
        self.port = port or urlsplit(self.url).port
        self.tls = tls
        self.cookie = self.key = ""

    def dial(self):
        """Always to loopback, whatever the page's address says."""
        return socket.create_connection(("127.0.0.1", self.port), PATIENCE)

    def request(self, path, body=None, **headers):
        """A header that is None is left out."""
        usual = {"Host": urlsplit(self.url).netloc, "Cookie": self.cookie or None}
        usual |= {"Accept-Encoding": "gzip", "Origin": None if body is None else self.url}
        headers = usual | {name.replace("_", "-"): value for name, value in headers.items()}
        connection = http.client.HTTPConnection("127.0.0.1", self.port)
        connection.sock = self.dial()
        if self.tls:
            self.tls.sslsocket_class = ssl.SSLSocket
            name = urlsplit(self.url).hostname
            connection.sock = self.tls.wrap_socket(connection.sock, server_hostname=name)
        try:
            given = {name: value for name, value in headers.items() if value is not None}
            connection.request("GET" if body is None else "POST", path, body, given)
            reply = connection.getresponse()
            data = reply.read()
        finally:
            connection.close()
        data = gzip.decompress(data) if reply.headers["Content-Encoding"] else data
        return Response(reply.status, reply.headers, data)

    def contents(self, url):
        """What the page's script asks for first. This cookie has the key in it already."""
        return self.request(f"{url}{'&' if '?' in url else '?'}key=")

    def pair(self, code, name="", **headers):
        response = self.request("/pair", json.dumps({"code": code, "name": name}), **headers)
        if cookie := response.headers["Set-Cookie"]:
            self.key = response.json["key"]
            self.cookie = cookie.partition(";")[0] + self.key  # the whole secret
        return response

    @property
    def device(self):
        return self.cookie.partition("=")[2].partition(".")[0]

    def socket(self, url="/", origin=None, **query):
        if self.tls:
            self.tls.sslsocket_class = SharedSocket
        address = f"ws{self.url.removeprefix('http')}/live?{urlencode({'url': url, **query})}"
        return self.scene.enter_context(
            connect(
                address,
                sock=self.dial(),
                ssl=self.tls,
                origin=origin or self.url,
                additional_headers={"Cookie": self.cookie},
                max_queue=None,
                max_size=None,
                close_timeout=0,
            )
        )

    def tab(self, url="/", **query):
        tab = Tab(self.socket(url, **query))
        tab.until(lambda: tab.facts)
        return tab


class Tab:
    """Does with frames what the page's script does."""

    def __init__(self, socket):
        self.socket = socket
        self.facts = None
        self.regions = {}
        self._replies = {}
        self._calls = 0

    def until(self, check):
        deadline = time.monotonic() + PATIENCE
        while not (found := check()):
            try:
                frame = json.loads(self.socket.recv(max(deadline - time.monotonic(), 0)))
            except TimeoutError:
                raise AssertionError(f"The page still says: {self.text()}") from None
            self._replies[frame.get("id")] = frame
            self.facts = frame.get("facts", self.facts)
            for name, patch in frame.get("patches", {}).items():
                self._apply(name, **patch)
        return found

    def _apply(self, name, put=(), drop=(), whole=False):
        gone = {*drop, *(key for key, _, _ in put)}
        items = [item for item in self.regions.get(name, []) if not whole and item[0] not in gone]
        for key, before, html in put:
            at = [each for each, _ in items].index(before) + 1 if before else 0
            items.insert(at, (key, html))
        self.regions[name] = items

    def submit(self, command):
        self._calls += 1
        self.socket.send(json.dumps({"id": self._calls, "do": command}))
        return self._calls

    def reply(self, call):
        return self.until(lambda: self._replies.get(call))

    def ask(self, op, **fields):
        return self.reply(self.submit({"op": op, **fields}))

    def do(self, op, **fields):
        reply = self.ask(op, **fields)
        assert "error" not in reply, reply
        return reply

    def post(self, text, channel="general", key=None, **fields):
        return self.ask(
            "post", key=key or os.urandom(8).hex(), channel=channel, text=text, **fields
        )

    def parsed(self, region="main"):
        return Parsed("\n".join(html for _, html in self.regions.get(region, [])))

    def text(self, region="main"):
        return self.parsed(region).text

    def shows(self, *texts, region="main"):
        self.until(lambda: all(text in self.text(region) for text in texts))

    def press(self, label, region="main", **fields):
        command = self.until(lambda: self.parsed(region).buttons.get(label))
        return self.do(**command | fields)


class Parsed(HTMLParser):
    """`buttons` has the command of the first button with each label."""

    def __init__(self, html):
        super().__init__()
        self.text = ""
        self.tags = []
        self.buttons = {}
        self._unlabelled = None
        self.feed(html)

    def handle_starttag(self, name, attributes):
        self.tags.append((name, attributes := dict(attributes)))
        if name == "button" and "data-do" in attributes:
            self._unlabelled = json.loads(attributes["data-do"])
            if label := attributes.get("aria-label"):
                self.buttons.setdefault(label, self._unlabelled)

    def handle_data(self, text):
        self.text += text
        if self._unlabelled:
            self.buttons.setdefault(text, self._unlabelled)
            self._unlabelled = None

    def values(self, attribute):
        return [found[attribute] for _, found in self.tags if attribute in found]
