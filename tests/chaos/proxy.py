"""A loopback proxy whose connections can be cut, or left half-open."""

import asyncio


class End(asyncio.Protocol):
    """One side of a proxied connection."""

    def __init__(self, ends):
        self._ends = ends
        self.peer = None
        self.mute = False
        self.mute_from = None

    def connection_made(self, transport):
        self.transport = transport
        self._ends.add(self)
        transport.pause_reading()

    def data_received(self, data):
        self.mute |= bool(self.mute_from and self.mute_from in data)
        if not self.mute:
            self.peer.transport.write(data)

    def connection_lost(self, error):
        self._ends.discard(self)
        if self.peer and not self.mute:
            self.peer.transport.close()


class Proxy:
    def __init__(self, relay_port):
        self._relay_port = relay_port
        self._clients, self._relays = set(), set()
        self._dialling = set()
        self._port = 0
        self._lost_from = None

    async def start(self):
        """Again after `close`, it listens at the same address."""
        loop = asyncio.get_running_loop()
        self._server = await loop.create_server(self._accept, "127.0.0.1", self._port)
        self._port, self._lost_from = self._server.sockets[0].getsockname()[1], None
        self.url = f"ws://127.0.0.1:{self._port}"
        return self

    def lose_receipts(self, holding=b'"attempts"'):
        """From now on a client hears nothing more, once the relay tells it of a delivery."""
        self._lost_from = holding
        for end in self._relays:
            end.mute_from = self._lost_from

    def withhold_replies(self):
        """The relay still hears those who are connected now."""
        for end in self._relays:
            end.mute = True

    def cut(self):
        for end in [*self._clients, *self._relays]:
            end.transport.abort()

    def half_open(self, uninformed, seconds):
        """Pass nothing more on. The `uninformed` side is not told, until `seconds` are over."""
        for client in [end for end in self._clients if end.peer and not end.mute]:
            for side, end in ("client", client), ("relay", client.peer):
                end.mute = True
                delay = seconds if uninformed in (side, "both") else 0
                asyncio.get_running_loop().call_later(delay, end.transport.abort)

    def close(self):
        self._server.close()
        self.cut()

    def _accept(self):
        client = End(self._clients)
        self._dialling.add(task := asyncio.create_task(self._dial(client)))
        task.add_done_callback(self._dialling.discard)
        return client

    async def _dial(self, client):
        loop = asyncio.get_running_loop()
        try:
            _, relay = await loop.create_connection(
                lambda: End(self._relays), "127.0.0.1", self._relay_port
            )
        except OSError:
            return client.transport.abort()
        client.peer, relay.peer = relay, client
        relay.mute_from = self._lost_from
        if client.transport.is_closing():
            return relay.transport.abort()
        client.transport.resume_reading()
        return relay.transport.resume_reading()
