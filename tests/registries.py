"""A package index, an npm registry and a git remote that wants a password, all on loopback."""

import base64
import io
import json
import os
import subprocess
import tarfile
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

WHEEL = "quince-1.0-py3-none-any.whl"
LOGIN = "ann:hunter2"


def wheel():
    data, about = io.BytesIO(), "quince-1.0.dist-info"
    with zipfile.ZipFile(data, "w") as archive:
        archive.writestr("quince.py", "")
        archive.writestr(f"{about}/METADATA", "Metadata-Version: 2.1\nName: quince\nVersion: 1.0\n")
        archive.writestr(f"{about}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        archive.writestr(f"{about}/RECORD", "")
    return data.getvalue()


def tarball():
    data, package = io.BytesIO(), b'{"name": "quince", "version": "1.0.0"}'
    with tarfile.open(fileobj=data, mode="w:gz") as archive:
        entry = tarfile.TarInfo("package/package.json")
        entry.size = len(package)
        archive.addfile(entry, io.BytesIO(package))
    return data.getvalue()


class Handler(BaseHTTPRequestHandler):
    def log_message(self, format, *args):
        pass

    def do_GET(self):
        if self.path.startswith("/git/"):
            return self.do_POST()
        dist = {"tarball": f"{self.server.url}/quince.tgz"}
        versions = {"1.0.0": {"name": "quince", "version": "1.0.0", "dist": dist}}
        about = {"name": "quince", "dist-tags": {"latest": "1.0.0"}, "versions": versions}
        pages = {
            "/simple/quince/": ("text/html", f'<a href="/{WHEEL}">{WHEEL}</a>'.encode()),
            f"/{WHEEL}": ("application/zip", wheel()),
            "/npm/quince": ("application/json", json.dumps(about).encode()),
            "/quince.tgz": ("application/gzip", tarball()),
        }
        kind, body = pages.get(self.path, ("text/plain", b""))
        return self.answer(200 if body else 404, {"Content-Type": kind}, body)

    def do_POST(self):
        if self.headers["Authorization"] != f"Basic {base64.b64encode(LOGIN.encode()).decode()}":
            return self.answer(401, {"WWW-Authenticate": "Basic"})
        path, _, query = self.path.removeprefix("/git").partition("?")
        env = {"PATH": os.defpath, "GIT_PROJECT_ROOT": self.server.folder, "REMOTE_USER": "ann"}
        env |= {"GIT_HTTP_EXPORT_ALL": "1", "REQUEST_METHOD": self.command, "PATH_INFO": path}
        env |= {"QUERY_STRING": query, "CONTENT_TYPE": self.headers.get("Content-Type", "")}
        sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        output = subprocess.check_output(["git", "http-backend"], input=sent, env=env)
        head, _, body = output.partition(b"\r\n\r\n")
        return self.answer(200, dict(h.split(": ", 1) for h in head.decode().split("\r\n")), body)

    def answer(self, status, headers, body=b""):
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(body)}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)


class Registries(ThreadingHTTPServer):
    """Each has one package, `quince`. The remote is `{url}/git/app.git`, kept in `folder`."""

    def __init__(self, folder):
        super().__init__(("127.0.0.1", 0), Handler)
        self.folder = folder
        self.url = f"http://127.0.0.1:{self.server_port}"
        subprocess.run(["git", "init", "-q", "--bare", folder / "app.git"], check=True)

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *exc):
        self.shutdown()
        self.server_close()
