"""A server's certificate: the operator's, or one that it makes and the relay pins."""

from __future__ import annotations

import asyncio
import asyncio.sslproto
import logging
import os
import ssl
from collections.abc import Callable
from pathlib import Path

from relay import limits
from relay.errors import Refusal
from relay.transport import links

log = logging.getLogger("relay")

_CHECK_SECONDS = 2

# asyncio gives each TLS connection a buffer of this size, by default 256 KiB, and has no option.
asyncio.sslproto.SSLProtocol.max_size = 32 * limits.KIB


class Certificate:
    """Serve with `context`, and run `watch` as a task: new connections then get a renewed one."""

    def __init__(self, cert: Path, key: Path | None = None) -> None:
        self._cert, self._key = cert, key
        self._seen = self._file_versions()
        self.context = self._current = server_context(cert, key)
        self.pin = pin_of_file(cert)
        self.context.sni_callback = self._use_current  # called even if no name is sent

    async def watch(self, on_reload: Callable[[], object] = lambda: None) -> None:
        while True:
            await asyncio.sleep(_CHECK_SECONDS)
            if self.reload():
                on_reload()

    def reload(self) -> bool:
        """Whether the files have changed to a usable pair. Half a renewal changes nothing."""
        seen, self._seen = self._seen, self._file_versions()
        if seen == self._seen:
            return False
        try:
            self._current, self.pin = server_context(self._cert, self._key), pin_of_file(self._cert)
        except (Refusal, OSError, ValueError) as error:
            log.warning("keeping the old certificate: %s", error)
            return False
        log.info("loaded the new certificate in %s", self._cert)
        return True

    def _use_current(self, connection: ssl.SSLObject | ssl.SSLSocket, *_: object) -> None:
        connection.context = self._current

    def _file_versions(self) -> list[tuple[int, int, int]]:
        try:
            found = [path.stat() for path in (self._cert, self._key) if path]
        except OSError:
            return []
        return [(one.st_ino, one.st_size, one.st_ctime_ns) for one in found]


def choose(cert: Path | None, key: Path | None, own: Path, bound: str) -> Certificate | None:
    """The given one or, off loopback, the server's `own`, which is made if need be."""
    if bool(cert) != bool(key):
        raise Refusal("usage", "--cert and --key go together. Give both, or neither.")
    if cert:
        return Certificate(cert, key)
    if links.is_loopback(bound):
        return None
    if not own.exists():
        make_certificate(own)
    return Certificate(own)


def server_context(cert: Path, key: Path | None = None) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.minimum_version = ssl.TLSVersion.TLSv1_2
    try:
        context.load_cert_chain(cert, key, password=lambda: "")
    except OSError as error:
        raise Refusal(
            "bad_certificate",
            f"Cannot load {cert} with its key ({error.strerror}). "
            "--cert is a PEM chain, and --key its PEM key without a passphrase.",
        ) from None
    return context


def pin_of_file(cert: Path) -> str:
    text = cert.read_text(errors="replace")
    first = text[text.index(ssl.PEM_HEADER) : text.index(ssl.PEM_FOOTER) + len(ssl.PEM_FOOTER)]
    return links.pin_of(ssl.PEM_cert_to_DER_cert(first))


def make_certificate(path: Path) -> None:
    """One file with a key and its certificate. It never expires: clients trust the pin."""
    from datetime import UTC, datetime

    from cryptography import x509
    from cryptography.hazmat.primitives import hashes, serialization
    from cryptography.hazmat.primitives.asymmetric import ec

    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "party-tui relay")])
    certificate = x509.CertificateBuilder(
        issuer_name=name,
        subject_name=name,
        public_key=key.public_key(),
        serial_number=x509.random_serial_number(),
        not_valid_before=datetime(2020, 1, 1, tzinfo=UTC),
        not_valid_after=datetime(9999, 12, 31, tzinfo=UTC),
    ).sign(key, hashes.SHA256())
    pem = serialization.Encoding.PEM
    private = key.private_bytes(
        pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    write_private(path, private + certificate.public_bytes(pem))


def write_private(path: Path, data: bytes) -> None:
    draft = path.with_suffix(".new")
    with open(draft, "wb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)
