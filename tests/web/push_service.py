"""A push service on loopback, with the browser's half too: it verifies a push and decrypts it.

It shares no code with the product, and `test_push.py` holds it to RFC 8291's own example.
"""

import base64
import hmac
import json
import os
import queue
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.asymmetric.utils import encode_dss_signature
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from tests.support import PATIENCE


def decode(text):
    return base64.urlsafe_b64decode(text + "=" * (-len(text) % 4))


def encode(data):
    return base64.urlsafe_b64encode(data).decode().rstrip("=")


def _point(key):
    return key.public_key().public_bytes(Encoding.X962, PublicFormat.UncompressedPoint)


def _public(point):
    return ec.EllipticCurvePublicKey.from_encoded_point(ec.SECP256R1(), point)


def _derive(salt, secret, info, size):
    return hmac.digest(hmac.digest(salt, secret, "sha256"), info + b"\1", "sha256")[:size]


def decrypt(body, key, auth):
    salt, record_size, sender, record = body[:16], body[16:20], body[21:86], body[86:]
    assert body[20] == 65 and len(record) <= int.from_bytes(record_size)
    shared = key.exchange(ec.ECDH(), _public(sender))
    secret = _derive(auth, shared, b"WebPush: info\0" + _point(key) + sender, 32)
    cipher = AESGCM(_derive(salt, secret, b"Content-Encoding: aes128gcm\0", 16))
    padded = cipher.decrypt(_derive(salt, secret, b"Content-Encoding: nonce\0", 12), record, None)
    assert padded.rstrip(b"\0").endswith(b"\2")
    return padded.rstrip(b"\0")[:-1]


class PushService(ThreadingHTTPServer):
    """It answers with `statuses` first. `server_key` is the one that was subscribed with."""

    def __init__(self):
        class Handler(BaseHTTPRequestHandler):
            def do_POST(handler):
                body = handler.rfile.read(int(handler.headers["Content-Length"]))
                status = self.statuses.pop(0) if self.statuses else 201
                self.called.set()
                self.answering.wait()
                handler.send_response(status)
                handler.end_headers()
                if status == 201:
                    self.taken.put((handler.headers, body))

            def log_message(handler, *args):
                pass

        super().__init__(("127.0.0.1", 0), Handler)
        self.origin = f"http://127.0.0.1:{self.server_port}"
        self.statuses = []
        self.server_key = None
        self._key, self._auth = ec.generate_private_key(ec.SECP256R1()), os.urandom(16)
        self.taken = queue.Queue()
        self.called, self.answering = threading.Event(), threading.Event()
        self.answering.set()
        self.subscription = {
            "endpoint": f"{self.origin}/push/{os.urandom(8).hex()}",
            "p256dh": encode(_point(self._key)),
            "auth": encode(self._auth),
        }
        threading.Thread(target=self.serve_forever, args=(0.02,)).start()

    def __exit__(self, *exc):
        self.shutdown()
        self.server_close()

    def next(self):
        """The next notification, as the browser would hand it to the service worker."""
        headers, body = self.taken.get(timeout=PATIENCE)
        assert headers["Content-Encoding"] == "aes128gcm" and int(headers["TTL"]) > 0
        assert len(body) <= 4096
        self._verify(headers["Authorization"])
        return json.loads(decrypt(body, self._key, self._auth))

    def _verify(self, authorization):
        scheme, _, rest = authorization.partition(" ")
        fields = dict(part.strip().split("=") for part in rest.split(","))
        assert (scheme, fields["k"]) == ("vapid", self.server_key)
        header, claims, signature = fields["t"].split(".")
        r, s = (int.from_bytes(decode(signature)[at : at + 32]) for at in (0, 32))
        signed = f"{header}.{claims}".encode()
        key = _public(decode(fields["k"]))
        key.verify(encode_dss_signature(r, s), signed, ec.ECDSA(hashes.SHA256()))
        assert json.loads(decode(header))["alg"] == "ES256"
        claims = json.loads(decode(claims))
        assert claims["aud"] == self.origin
        assert time.time() < claims["exp"] <= time.time() + 24 * 3600
        assert claims["sub"].startswith(("mailto:", "https://"))
        assert "localhost" not in claims["sub"] and "127.0.0.1" not in claims["sub"]
