"""JSON-RPC 2.0 with a CLI, one message a line on its standard input and output."""

import asyncio
import itertools
from typing import Any, NamedTuple

import msgspec

from runner.harness.process.cli import Cli, Json
from runner.harness.process.supervisor import Child

METHOD_NOT_FOUND = -32601


class RpcError(Exception):
    """The CLI's answer to a request, when it is an error."""

    def __init__(self, error: object) -> None:
        fields = error if isinstance(error, dict) else {"message": error}
        super().__init__(str(fields.get("message", "")))
        self.code, self.data = fields.get("code"), fields.get("data")


class Gone(Exception):
    """The process has ended."""


class Message(NamedTuple):
    method: str
    params: Json
    id: int | str | None = None  # set if it waits for `answer` or `refuse`


class Peer:
    """Answers go to whoever asked. All else waits in one queue, in the order that it came."""

    def __init__(self, cli: Cli) -> None:
        self._cli = cli
        self._ids = itertools.count(1)
        self._asked: dict[int, asyncio.Future[Json]] = {}
        self._messages: asyncio.Queue[Message | None] = asyncio.Queue()
        self._reader = asyncio.create_task(self._read())

    @property
    def child(self) -> Child:
        return self._cli.child

    def request(self, method: str, params: Json) -> asyncio.Future[Json]:
        """Sent at once. The future may raise RpcError or Gone, and need not be awaited."""
        answer: asyncio.Future[Json] = asyncio.get_running_loop().create_future()
        answer.add_done_callback(lambda done: done.cancelled() or done.exception())
        if self._reader.done():
            answer.set_exception(Gone())
        else:
            self._asked[number := next(self._ids)] = answer
            self._send(id=number, method=method, params=params)
        return answer

    async def call(self, method: str, params: Json) -> Json:
        """Ask and wait, heeding nothing else. The CLI may wait on a request of its own, so those
        are refused."""
        answer = self.request(method, params)
        answer.add_done_callback(lambda _: self.post(Message("", {})))
        while not answer.done():
            if (message := await self.next_message()).id is not None:
                self.refuse(message)
        return answer.result()

    def notify(self, method: str, params: Json) -> None:
        self._send(method=method, params=params)

    def answer(self, request: Message, result: Json) -> None:
        self._send(id=request.id, result=result)

    def refuse(self, request: Message) -> None:
        error = {"code": METHOD_NOT_FOUND, "message": "Nobody is here to answer this."}
        self._send(id=request.id, error=error)

    def post(self, message: Message) -> None:
        """Queue a message of our own behind those that have come."""
        self._messages.put_nowait(message)

    async def next_message(self) -> Message:
        if (message := await self._messages.get()) is None:
            self._messages.put_nowait(None)
            raise Gone
        return message

    def drop_messages(self) -> None:
        """Forget what has come so far. Raises Gone if the process has ended."""
        while not self._messages.empty():
            if (message := self._messages.get_nowait()) is None:
                self._messages.put_nowait(None)
                raise Gone
            if message.id is not None:
                self.refuse(message)

    def _send(self, **fields: Any) -> None:
        self.child.send(msgspec.json.encode({"jsonrpc": "2.0", **fields}, enc_hook=str) + b"\n")

    async def _read(self) -> None:
        while (event := await self._cli.next_event()) is not None:
            match event:
                case {"method": str(method)}:
                    self.post(Message(method, _fields(event.get("params")), event.get("id")))
                case {"id": int(number)} if answer := self._asked.pop(number, None):
                    if answer.cancelled():
                        continue
                    if event.get("error") is not None:
                        answer.set_exception(RpcError(event["error"]))
                    else:
                        answer.set_result(_fields(event.get("result")))
        self._messages.put_nowait(None)
        for answer in self._asked.values():
            if not answer.done():
                answer.set_exception(Gone())


def _fields(value: object) -> Json:
    return value if isinstance(value, dict) else {}
