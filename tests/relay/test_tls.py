import asyncio
import ssl

import pytest
import trustme
from websockets.asyncio.server import serve

from relay import folder, limits
from relay.client import connect
from relay.errors import Refusal
from relay.protocol.chat import Send, Who
from relay.server.process import tls
from relay.transport import links
from relay.transport.blocking import BlockingClient
from tests.support import RelayProcess


class PublicRelay(RelayProcess):
    """Listens on every interface, so it speaks TLS, but is only ever dialled on loopback."""

    def __init__(self, data):
        super().__init__(data, "--url", "wss://relay.example", host="0.0.0.0")

    async def start(self):
        await super().start()
        self.public_url, self.url = self.url, folder.running(self.data).local_url
        self.invite = self.invite and self.invite.replace(self.public_url, self.url)


async def test_off_loopback_it_pins_its_own_certificate_and_keeps_it(tmp_path):
    async with RelayProcess(tmp_path / "data") as local:
        token = (await local.human("ann")).token
    async with PublicRelay(tmp_path / "data") as relay:
        pin = links.parse(relay.url).pin
        assert relay.public_url == f"wss://relay.example/pin/{pin}"
        assert (relay.data / folder.CERTIFICATE).stat().st_mode & 0o777 == 0o600
        ann = await relay.connect(token)
        await relay.restart()
        assert links.parse(relay.url).pin == pin
        assert (await ann.send("general", "over TLS")).seq == 1


async def test_behind_a_proxy_the_log_gives_both_addresses(tmp_path):
    async with RelayProcess(tmp_path / "data", "--url", "wss://relay.example") as relay:
        local_url = folder.running(relay.data).local_url
    assert f"listening on {local_url}, published as wss://relay.example" in relay.log.read_text()


async def test_the_blocking_client_never_loses_a_write_over_tls(tmp_path):
    async with PublicRelay(tmp_path / "data") as relay:
        token = (await relay.human("ann")).token

        def send(body):
            with BlockingClient(relay.url, token) as client:
                return client.call(Send("general", body)).body

        bodies = [*map(str, range(300)), "\x01" * limits.BODY]
        assert await asyncio.to_thread(lambda: list(map(send, bodies))) == bodies


@pytest.mark.parametrize("pin", ["/pin/" + "0" * 64, ""])
async def test_nothing_is_sent_to_a_certificate_that_does_not_match(pin):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    trustme.CA().issue_cert("127.0.0.1").configure_cert(context)
    heard = []

    async def impostor(socket):
        heard.extend([frame async for frame in socket])

    async def connect_async(url):
        async with connect(url, "pty_token"):
            pass

    def read_headers(socket, request):
        heard.append(request)

    async with serve(impostor, "127.0.0.1", 0, ssl=context, process_request=read_headers) as server:
        url = f"wss://127.0.0.1:{server.sockets[0].getsockname()[1]}{pin}"
        blocking = asyncio.to_thread(BlockingClient(url, "pty_token").call, Who(""))
        for attempt in connect_async(url), blocking:
            with pytest.raises(Refusal) as refused:
                await attempt
            assert refused.value.code == "certificate_mismatch"
    assert heard == []


async def test_an_operators_certificate_is_trusted_by_name(tmp_path, monkeypatch):
    authority = trustme.CA()
    issued = authority.issue_cert("127.0.0.1")
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    issued.cert_chain_pems[0].write_to_path(tmp_path / "cert.pem")
    issued.private_key_pem.write_to_path(tmp_path / "key.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
    flags = "--cert", tmp_path / "cert.pem", "--key", tmp_path / "key.pem"
    async with RelayProcess(tmp_path / "data", *flags) as relay:
        assert relay.url == f"wss://127.0.0.1:{relay.port}"
        assert (await relay.human("ann")).welcome.me.admin


async def test_a_renewed_certificate_is_served_without_a_restart(tmp_path, monkeypatch):
    authority, cert, key = trustme.CA(), tmp_path / "cert.pem", tmp_path / "key.pem"
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
    old, new = authority.issue_cert("127.0.0.1"), authority.issue_cert("127.0.0.1")
    old.cert_chain_pems[0].write_to_path(cert)
    old.private_key_pem.write_to_path(key)
    async with RelayProcess(tmp_path / "data", "--cert", cert, "--key", key) as relay:
        ann, watched = await relay.human("ann"), tls.Certificate(cert, key)
        new.cert_chain_pems[0].write_to_path(cert)
        assert not watched.reload()  # its key is not there yet
        new.private_key_pem.write_to_path(key)
        assert watched.reload()
        while watched.pin not in (local_url := folder.running(relay.data).local_url):
            await asyncio.sleep(0.1)
        async with connect(local_url, ann.token) as pinned:
            assert (await pinned.send("general", "renewed")).seq == 1
