"""Web Push on the wire: a message that only the browser can read (RFC 8291), signed so that
the push service knows who sends it (VAPID, RFC 8292).
"""

from __future__ import annotations

import base64
import functools
import os
import struct
from pathlib import Path

import msgspec
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.asymmetric.utils import decode_dss_signature
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from party_tui.web.access.devices import Subscription
from party_tui.web.access.site import Site
from relay import limits
from relay.errors import Refusal
from relay.rules import targets
from runner import files

_RECORD_SIZE = 4096
_LAST_RECORD = b"\x02"
_TOKEN_LIFETIME = 12 * limits.HOUR
_TOKEN_REUSED = 6 * limits.HOUR  # Apple asks for no more than one an hour
# Not the page's address: Apple refuses a private name, and the service need not learn it.
_CONTACT = "mailto:party-web@example.com"


def base64url(data: bytes) -> str:
    return base64.urlsafe_b64encode(data).decode().rstrip("=")


def browser_keys(subscription: Subscription) -> tuple[ec.EllipticCurvePublicKey, bytes]:
    try:
        point, auth = (
            base64.urlsafe_b64decode(text + "==")
            for text in (subscription.p256dh, subscription.auth)
        )
        if len(auth) == 16:
            return ec.EllipticCurvePublicKey.from_encoded_point(ec.SECP256R1(), point), auth
    except ValueError:
        pass
    raise Refusal("usage", "The browser's push keys are damaged. Turn notifications off and on.")


def encrypt(message: bytes, subscription: Subscription) -> bytes:
    """One `aes128gcm` record, under a key that is used only this once."""
    theirs, auth = browser_keys(subscription)
    ours, salt = ec.generate_private_key(ec.SECP256R1()), os.urandom(16)
    our_point = _point(ours.public_key())
    info = b"WebPush: info\0" + _point(theirs) + our_point
    secret = _hkdf(auth, ours.exchange(ec.ECDH(), theirs), info, 32)
    key = _hkdf(salt, secret, b"Content-Encoding: aes128gcm\0", 16)
    nonce = _hkdf(salt, secret, b"Content-Encoding: nonce\0", 12)
    header = salt + struct.pack("!IB", _RECORD_SIZE, len(our_point)) + our_point
    return header + AESGCM(key).encrypt(nonce, message + _LAST_RECORD, None)


class Vapid:
    """This server's lasting key. A browser's subscription is bound to `public`."""

    def __init__(self, path: Path) -> None:
        self._key = _load_or_make(path)
        self._signed = functools.lru_cache(64)(self._sign)
        self.public = base64url(_point(self._key.public_key()))

    def authorization(self, endpoint: str, now: float) -> str:
        service = targets.parse(endpoint)
        origin = Site(service.secure, service.host, service.port).url
        return self._signed(origin, int(now - now % _TOKEN_REUSED + _TOKEN_LIFETIME))

    def _sign(self, origin: str, expiry: int) -> str:
        claims = {"aud": origin, "exp": expiry, "sub": _CONTACT}
        header = {"typ": "JWT", "alg": "ES256"}
        signed = ".".join(base64url(msgspec.json.encode(part)) for part in (header, claims))
        r, s = decode_dss_signature(self._key.sign(signed.encode(), ec.ECDSA(hashes.SHA256())))
        return f"vapid t={signed}.{base64url(r.to_bytes(32) + s.to_bytes(32))}, k={self.public}"


def _load_or_make(path: Path) -> ec.EllipticCurvePrivateKey:
    try:
        return ec.derive_private_key(int(path.read_text(), 16), ec.SECP256R1())
    except (FileNotFoundError, ValueError):
        # Browsers see that the key is new, and subscribe again.
        key = ec.generate_private_key(ec.SECP256R1())
        files.replace(path, b"%064x" % key.private_numbers().private_value)
        return key


def _point(key: ec.EllipticCurvePublicKey) -> bytes:
    return key.public_bytes(
        serialization.Encoding.X962, serialization.PublicFormat.UncompressedPoint
    )


def _hkdf(salt: bytes, secret: bytes, info: bytes, length: int) -> bytes:
    return HKDF(hashes.SHA256(), length, salt, info).derive(secret)
