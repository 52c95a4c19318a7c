"""A loopback proxy that behaves like a mobile network."""

import queue
import socket
import threading
import time
from contextlib import suppress


class Network:
    """Each connection costs one `round_trip` to open, and all share `bytes_a_second` each way.

    While it `loses_replies`, the server still hears everything.
    """

    def __init__(self, port, round_trip=0, bytes_a_second=float("inf")):
        self.loses_replies = False
        self.is_down = False
        self.received = 0
        self._target = port
        self._round_trip = round_trip
        self._rate = bytes_a_second
        self._free_at = {True: 0, False: 0}
        self._sockets = []
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        _in_background(self._accept)

    def __enter__(self):
        return self

    def __exit__(self, *exc):
        self._sockets.append(self._listener)
        self.cut()

    def cut(self):
        while self._sockets:
            with suppress(OSError), self._sockets.pop() as end:
                end.shutdown(socket.SHUT_RDWR)

    def _accept(self):
        with suppress(OSError):
            while browser := self._listener.accept()[0]:
                if self.is_down:
                    browser.close()
                    continue
                server = socket.create_connection(("127.0.0.1", self._target))
                self._sockets += browser, server
                opened = time.monotonic() + self._round_trip
                for source, sink in (browser, server), (server, browser):
                    sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    on_the_way = queue.Queue()
                    _in_background(self._read, source, on_the_way, opened, source is server)
                    _in_background(self._write, sink, on_the_way)

    def _read(self, source, on_the_way, opened, is_reply):
        with suppress(OSError):
            while data := source.recv(4096):
                if is_reply and self.loses_replies:
                    continue
                self.received += len(data) * is_reply
                start = max(time.monotonic(), self._free_at[is_reply])
                self._free_at[is_reply] = start + len(data) / self._rate
                due = max(self._free_at[is_reply], opened) + self._round_trip / 2
                on_the_way.put((due, data))
        on_the_way.put(None)

    def _write(self, sink, on_the_way):
        with suppress(OSError):
            for due, data in iter(on_the_way.get, None):
                time.sleep(max(due - time.monotonic(), 0))
                sink.sendall(data)
            sink.shutdown(socket.SHUT_WR)


def _in_background(work, *arguments):
    threading.Thread(target=work, args=arguments, daemon=True).start()
