"""The relay's certificate: the operator's, or one that it makes and pins in its address."""

from __future__ import annotations

import os
import ssl
from pathlib import Path

from relay.errors import Refusal
from relay.transport import links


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
