"""The command, TLS, a proxy in front, the service and the demo."""

import json
import re
import shutil
import ssl
import subprocess
import sys
import time
from pathlib import Path
from urllib.parse import urlsplit

import pytest
import trustme
from websockets.exceptions import ConnectionClosed

from party_tui.markup import qr
from tests.product.terminals import free_port
from tests.support import PATIENCE
from tests.web.scene import Visitor

MANUAL = Path(__file__).parents[2] / "docs" / "how-to" / "web.md"
NAME = "party.example.com"


def issue(folder):
    """Writes a certificate from a new authority, and gives a context that trusts only that."""
    authority, trust = trustme.CA(), ssl.create_default_context()
    issued = authority.issue_cert(NAME)
    issued.cert_chain_pems[0].write_to_path(folder / "cert.pem")
    issued.private_key_pem.write_to_path(folder / "key.pem")
    authority.configure_trust(trust)
    return trust


def use(scene, visitor):
    cookie = visitor.pair(scene.link).headers["Set-Cookie"]
    assert cookie.startswith("__Host-") and "Secure" in cookie.split("; ")
    tab = visitor.tab("/c/general")
    tab.post("over TLS")
    tab.shows("over TLS")
    return tab


def test_what_cannot_be_served_safely_is_refused(scene):
    def error(*words):
        return scene.party.run("web", *words, "--json").error

    assert error("--url", f"http://{NAME}") == "insecure_url"
    assert error("--url", f"https://{NAME}/party") == "usage"
    assert error("--listen", "127.0.0.1:0") == "in_use"
    scene.agent("bob")
    assert error("pair", "--as", "bob") == "usage"
    scene.visitor().tab()
    scene.web.terminate()
    assert scene.web.wait() == 0
    assert error("pair") == "not_running"


def test_off_loopback_it_speaks_only_tls_with_a_certificate_of_its_own(room):
    port, trust = free_port(), ssl.create_default_context()
    room.serve("--listen", f"0.0.0.0:{port}", "--url", f"https://{NAME}:{port}")
    with pytest.raises(ConnectionError):
        Visitor(room).pair(room.link)
    trust.check_hostname = False
    trust.load_verify_locations(room.home.path / "web" / "certificate.pem")
    use(room, Visitor(room, trust))


def test_a_renewed_certificate_is_used_without_a_restart(room, tmp_path):
    port, old = free_port(), issue(tmp_path)
    files = "--cert", tmp_path / "cert.pem", "--key", tmp_path / "key.pem"
    room.serve("--url", f"https://{NAME}:{port}", *files, port=port)
    visitor = Visitor(room, old)
    tab = use(room, visitor)
    visitor.tls, deadline = issue(tmp_path), time.monotonic() + PATIENCE
    while True:
        try:
            assert visitor.request("/").status == 200
            break
        except ssl.SSLCertVerificationError:
            assert time.monotonic() < deadline
            time.sleep(0.2)  # the server looks at the files every two seconds
    assert "error" not in tab.post("still connected")


@pytest.mark.skipif(not shutil.which("caddy"), reason="caddy is not installed")
def test_the_manuals_caddyfile_carries_the_page(room, tmp_path):
    inner, outer, trust = free_port(), free_port(), issue(tmp_path)
    room.serve("--url", f"https://{NAME}:{outer}", port=inner)
    (site,) = re.findall(r"^```caddyfile\n(.*?)^```", MANUAL.read_text(), re.M | re.S)
    own = f"{NAME}:{outer} {{\nbind 127.0.0.1\ntls cert.pem key.pem"
    site = site.replace(f"{NAME} {{", own).replace(":7448", f":{inner}")
    (tmp_path / "Caddyfile").write_text(f"{{\nadmin off\nauto_https off\n}}\n{site}")
    options = {"cwd": tmp_path, "env": room.party.env, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(["caddy", "run"], **options) as caddy:
        try:
            assert any("serving initial configuration" in line for line in caddy.stderr)
            use(room, visitor := Visitor(room, trust))
            assert visitor.request("/upload?name=a", b"x" * 2_000_000).status == 200
        finally:
            caddy.kill()


def test_the_service_prints_no_link_and_runs_as_written(room):
    flags = "--listen", "127.0.0.1:0", "--url", f"https://{NAME}"
    unit = json.loads(room.party("service", "web", "--format", "systemd", "--json", "--", *flags))
    words = re.search(r"^ExecStart=.* party_tui (.*)", unit["text"], re.M)[1].split()
    assert json.loads(room.party.start(*words).stdout.readline()) == {"url": f"https://{NAME}"}
    assert room.pair_link().startswith(f"https://{NAME}/pair#")
    (path := room.root / Path(unit["path"]).name).write_text(unit["text"])
    if shutil.which("systemd-analyze"):
        subprocess.run(["systemd-analyze", "verify", path], check=True)


def test_a_webhook_links_to_the_page_that_is_being_served(room, push_service):
    room.relay.kill()
    room.relay.wait()
    room.start_relay("--allow-webhook", "127.0.0.1")
    room.serve().party("webhook", "set", push_service.origin, "--format", "ntfy")
    room.say(room.raj, "@ann tap me")
    link = push_service.taken.get(timeout=PATIENCE)[0]["Click"]
    assert link.startswith(room.url)
    assert b'"message focus' in room.visitor().contents(urlsplit(link).path).body


def test_the_demo_needs_no_model_and_leaves_the_home_alone(room):
    room.serve("--demo")
    tab = room.visitor().tab()
    tab.shows("the 4.2 notes are drafted")
    assert "demo: no model" in tab.text("nav")
    room.web.terminate()
    assert room.web.wait() == 0 and not (room.home.path / "web").exists()


def test_a_qr_codes_lines_are_its_squares():
    link = "https://party.example.com/pair#ABCDE-12345"
    halves = [[c in marks for c in line] for line in qr.lines(link) for marks in ("▀█", "▄█")]
    assert halves[:-1] == qr.modules(link) and not any(halves[-1])


def test_listing_the_commands_does_not_load_the_server():
    script = """
import sys
from party_tui.cli.framework import table
for word in table.first_words():
    table.family(word)
print([name for name in sys.modules if name.startswith(("aiohttp", "party_tui.web", "segno"))])
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[]\n"


def test_an_open_tab_goes_on_under_a_replaced_owner_key(scene):
    visitor = scene.visitor()
    tab = visitor.tab("/c/general")
    scene.party("key", "replace", "--yes")
    with pytest.raises(ConnectionClosed) as closed:
        tab.until(lambda: False)
    assert closed.value.rcvd.code != 4001  # so the page reconnects, and is not signed out
    scene.runner("echo", "echo pong")
    tab = visitor.tab("/c/general")
    tab.post("@echo ping")
    tab.shows("pong")
