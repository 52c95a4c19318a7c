"""Browsers send a host's cookies to all of its ports, so the cookie alone must open nothing."""

import ssl
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from playwright.sync_api import expect

from relay.server.process import tls
from relay.transport import transfer
from tests.web.chromium import DESKTOP
from tests.web.scene import Tab, Visitor
from tests.web.test_access import is_signed_out


@pytest.fixture
def neighbour():
    """Another server on this host, which remembers the cookie that it was sent."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.cookie = self.headers["Cookie"]
            self.send_error(404)

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def test_what_another_port_is_sent_opens_nothing(scene, visit, neighbour):
    scene.say(scene.raj, "the plan", files=[scene.raj.run(transfer.upload("plan.txt", b"merge"))])
    page = visit(DESKTOP, "/c/general")
    with page.expect_download() as download:
        page.get_by_role("link", name="plan.txt").click()
    assert download.value.path().read_bytes() == b"merge"

    page.goto(f"http://127.0.0.1:{neighbour.server_port}/")
    assert page.evaluate("localStorage.length") == 0
    other = Visitor(scene)
    other.cookie = neighbour.cookie
    assert other.device == scene.party.one("web", "devices")["id"]
    for path in "/", "/c/general", "/pair":
        body = other.request(path).body
        assert b"the plan" not in body and b"ann@acme" not in body
    for key in "", "A" * 22:
        assert other.request(f"/file/general/1/0?key={key}").status == 401
        assert other.request(f"/upload?name=a&key={key}", b"x").status == 401
        assert is_signed_out(Tab(other.socket(key=key)))

    page.goto(f"{scene.url}/c/general")
    expect(page.locator("#main")).to_contain_text("the plan")


def test_over_https_too_and_the_page_does_not_wait_for_its_websocket(room, visit, tmp_path):
    tls.make_certificate(pem := tmp_path / "page.pem")
    room.say(room.raj, "the plan")
    room.restart_web("--cert", pem, "--key", pem)
    page = visit(
        DESKTOP | {"ignore_https_errors": True, "service_workers": "block"}, link=room.pair_link()
    )
    page.wait_for_function("() => typeof facts === 'object' && link.isOpen")

    trust = ssl.create_default_context(cafile=pem)
    trust.check_hostname = False
    other = Visitor(room, trust)
    other.cookie = "{name}={value}".format(**page.context.cookies()[0])
    assert other.cookie.startswith("__Host-")
    assert b"the plan" not in other.request("/c/general").body
    assert other.request("/c/general?key=").status == 401
    assert is_signed_out(Tab(other.socket()))

    page.route_web_socket("**/live?*", lambda socket: None)
    page.goto(f"{room.url}/c/general/search?q=plan")
    expect(page.locator("#main")).to_contain_text("the plan")
    page.goto(f"{room.url}/c/general")
    expect(page.locator("#text")).to_be_visible()
    assert page.evaluate("link.isOpen") is False


def test_a_browser_that_lost_its_key_is_asked_for_a_code(scene, visit):
    page = visit(DESKTOP, "/c/general")
    expect(page.locator("#text")).to_be_visible()
    page.evaluate("localStorage.clear()")
    page.goto(scene.url)
    expect(page.locator("#note")).to_contain_text("signed in before")
