import base64
import ipaddress
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from relay.errors import Refusal
from relay.protocol.decisions import AskOwner
from relay.protocol.mailbox import Reply, Wait
from relay.protocol.webhooks import ListWebhooks, RemoveWebhook, SetWebhook
from relay.protocol.work import Cancel, Retry
from relay.rules import targets
from relay.server.output import webhooks
from tests.relay.simulated import World

SECRET = "whsec_" + base64.b64encode(b"s" * 24).decode()


class Receiver(ThreadingHTTPServer):
    def __init__(self, host):
        class Handler(BaseHTTPRequestHandler):
            def do_POST(handler):
                body = handler.rfile.read(int(handler.headers["Content-Length"]))
                self.received.append((handler.headers, body))
                handler.send_response(self.statuses.pop(0) if self.statuses else 200)
                handler.send_header("Location", self.location)
                handler.end_headers()

            def log_message(handler, *args):
                pass

        super().__init__((host, 0), Handler)
        self.url = f"http://{host}:{self.server_port}/hook/private-topic"
        self.received, self.statuses, self.location = [], [], ""


@pytest.fixture
def receivers():
    started = []

    def start(host="127.0.0.1"):
        started.append(Receiver(host))
        threading.Thread(target=started[-1].serve_forever, args=(0.01,)).start()
        return started[-1]

    yield start
    for receiver in started:
        receiver.shutdown()
        receiver.server_close()


@pytest.fixture
def hooked(tmp_path, receivers):
    world = World(tmp_path, webhook_networks=[ipaddress.ip_network("127.0.0.1")])
    receiver = receivers()
    world.ann.call(SetWebhook(receiver.url, SECRET, agent="bob"))
    return world, receiver


@pytest.mark.parametrize(
    "address",
    [
        *("127.0.0.1", "0.0.0.0", "10.1.2.3", "172.16.0.1", "192.168.1.1", "169.254.1.1"),
        *("100.64.0.1", "224.0.0.1", "255.255.255.255", "::1", "::", "fe80::1%eth0", "fd00::1"),
        *("fec0::1", "ff02::1", "::ffff:10.0.0.1", "::10.0.0.1", "64:ff9b::a00:1", "2002:a00:1::"),
    ],
)
def test_the_rule_refuses_a_private_address_in_every_spelling(address):
    with pytest.raises(Refusal):
        targets.check_address(address, [])


def test_the_rule_passes_public_addresses_and_what_the_operator_allows():
    for address in "93.184.216.34", "2606:2800:220:1::1":
        assert targets.check_address(address, []) is None
    assert targets.check_address("::ffff:10.0.0.1", [ipaddress.ip_network("10.0.0.0/8")]) is None


@pytest.mark.parametrize("url", ["ftp://x/", "https://u:p@x/", "https://x/a\r\nb", "https://x:y/"])
def test_an_odd_url_is_refused(url):
    with pytest.raises(Refusal):
        targets.parse(url)


def test_a_loopback_target_is_refused_by_its_resolved_address(world, receivers):
    receiver = receivers()
    for host in "127.0.0.1", "localhost", "2130706433":
        url = receiver.url.replace("127.0.0.1", host)
        assert world.ann.refusal(SetWebhook(url, SECRET)).code == "private_target"


def test_the_signature_matches_the_specifications_example():
    secret, body = "whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw", b'{"test": 2432232314}'
    signature = webhooks.sign(secret, "msg_p5jXN8AQM9LWM0D4loKWxJek", 1614265330, body)
    assert signature == "v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE="


def test_a_webhook_wakes_an_agent_with_a_signed_request_that_stays_owed(hooked):
    world, receiver = hooked
    assert (world.ann.member("bob").via, world.ann.member("bob").wakeable) == ("webhook", True)
    request = world.ann.send("@bob go")
    ((headers, body),) = receiver.received
    expected = webhooks.sign(SECRET, headers["webhook-id"], int(headers["webhook-timestamp"]), body)
    assert headers["webhook-signature"] == expected
    assert json.loads(body)["data"]["message"]["body"] == "@bob go"
    assert world.ann.fate(request) == ("running", None)
    world.bob.call(Reply("", request.seq, "done"))
    assert "private-topic" not in repr(world.ann.call(ListWebhooks()))


def test_a_webhook_is_last_in_the_wake_order_and_gets_no_strangers_work(hooked):
    world, receiver = hooked
    waiting = world.bob.submit(Wait())
    world.ann.send("@bob go")
    assert waiting.get().kind == "request"
    assert world.ann.fate(world.human("carl").send("@bob go")) == ("waiting_owner", None)
    world.ann.call(RemoveWebhook("bob"))
    assert world.ann.fate(world.ann.send("@bob again"))[0] == "queued"
    assert receiver.received == []


def test_retries_are_bounded_keep_their_id_and_survive_a_restart(hooked):
    world, receiver = hooked
    receiver.statuses = [500] * 9
    request = world.ann.send("@bob go")
    world.crash(world.ann)
    world.wait(300)
    assert len(receiver.received) == 5
    assert len({headers["webhook-id"] for headers, _ in receiver.received}) == 1
    assert world.ann.fate(request) == ("failed", "webhook_failed")
    assert world.ann.call(ListWebhooks())[0].last_error == "HTTP 500"


def test_a_redirect_is_checked_like_any_target(hooked, receivers):
    world, receiver = hooked
    allowed, private = receivers(), receivers("127.0.0.2")
    for target in allowed, private:
        receiver.statuses, receiver.location = [307], target.url
        request = world.ann.send("@bob go")
    assert (len(allowed.received), private.received) == (1, [])
    assert "private or loopback" in world.ann.why(request).detail


def test_a_phone_gets_mentions_and_decisions_as_plain_text(hooked, receivers):
    world, phone = hooked[0], receivers()
    world.ann.call(SetWebhook(phone.url, SECRET, "slack"))
    world.api.send("@ann <!channel> look")
    world.api.send("@ann no rush", fyi=True)
    world.ann.call(SetWebhook(phone.url, SECRET, "ntfy"))
    world.api.call(AskOwner("", "可以吗?"))
    (_, slack), (headers, ntfy) = phone.received
    assert json.loads(slack)["text"].endswith("@ann &lt;!channel&gt; look")
    assert ntfy.decode() == "可以吗?"
    assert base64.b64decode(headers["Title"][10:-2]) == b"Decision from api@acme in #general"


def test_work_retried_between_two_tries_is_pushed_once_more(hooked):
    world, receiver = hooked
    receiver.statuses = [503]
    request = world.ann.send("@bob go")
    world.ann.call(Cancel("", request.seq))
    world.ann.call(Retry("", request.seq))
    world.wait(60)
    assert len(receiver.received) == 2


def test_work_that_a_removed_webhook_never_took_fails(hooked):
    world, receiver = hooked
    receiver.statuses = [503]
    request = world.ann.send("@bob go")
    world.ann.call(RemoveWebhook("bob"))
    world.wait(5)
    assert world.ann.fate(request) == ("failed", "webhook_failed")
