"""`party web`, and a browser that keeps each message until the server confirms it."""

import asyncio
import json
import subprocess
from contextlib import suppress
from urllib.parse import urlsplit

from websockets.asyncio.client import connect
from websockets.exceptions import WebSocketException

from tests.party import PARTY
from tests.web.scene import Visitor

RETRY = 0.2


class Page:
    def __init__(self, machine, proxy, evidence):
        self.proxy, self._machine, self._evidence = proxy, machine, evidence
        self.log = machine.party.root.with_suffix(".log")
        self.outbox = asyncio.Queue()
        self._unconfirmed = None
        self._port = self.restarts = 0

    async def start(self):
        link = await self._serve()
        visitor = Visitor(self)
        assert (await asyncio.to_thread(visitor.pair, link)).status == 200
        self._browser = asyncio.create_task(self._browse(visitor.cookie))

    async def stop(self):
        self._browser.cancel()
        await self._kill()

    async def restart(self):
        self.restarts += 1
        await self._kill()
        self.proxy.cut()
        await self._serve()

    def post(self, body, to):
        self._evidence.posted.append(body)
        key = f"typed-{len(self._evidence.posted)}"
        post = {"op": "post", "key": key, "channel": "general", "text": body, "to": to}
        self.outbox.put_nowait(post)

    async def _serve(self):
        with self.log.open("ab") as log:
            self._process = await asyncio.create_subprocess_exec(
                *(*PARTY, "web", "--listen", f"127.0.0.1:{self._port}", "--json"),
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=log,
                env=self._machine.party.env,
                cwd=self._machine.workspace,
            )
        line = await self._process.stdout.readline()
        assert line, self.log.read_text()
        printed = json.loads(line)
        self.url, self._port = printed["url"], urlsplit(printed["url"]).port
        return printed.get("pair")

    async def _kill(self):
        with suppress(ProcessLookupError):
            self._process.kill()
        await self._process.communicate()

    async def _browse(self, cookie):
        address = f"ws{self.url.removeprefix('http')}/live?url=/"
        headers = {"Cookie": cookie, "Origin": self.url}
        while True:
            with suppress(OSError, WebSocketException):
                async with connect(address, additional_headers=headers, max_queue=None) as socket:
                    await self._send_all(socket)
            await asyncio.sleep(RETRY)

    async def _send_all(self, socket):
        """One at a time, and again under the same key, as the page's script does."""
        while True:
            self._evidence.reposted += bool(self._unconfirmed)
            self._unconfirmed = self._unconfirmed or await self.outbox.get()
            await socket.send(json.dumps({"id": 1, "do": self._unconfirmed}))
            while "id" not in (reply := json.loads(await socket.recv())):
                pass
            if reply.get("again"):
                await asyncio.sleep(RETRY)
                continue
            if "error" in reply:
                self._evidence.refused.append(f"{self._unconfirmed['text']}: {reply['error']}")
            self._unconfirmed = None
            self.outbox.task_done()
