"""The page as an app: on a bad network, installed, and taking pushes."""

import json
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from tests.web.chromium import PHONE
from tests.web.network import Network

# Chromium subscribes only through Google's service, so that one call is stood in for.
SUBSCRIBE = """({endpoint, ...keys}) => {
    PushManager.prototype.subscribe = async ({applicationServerKey}) => {
        window.serverKey = applicationServerKey;
        return {toJSON: () => ({endpoint, keys})};
    };
}"""
TAP = """async () => {
    const [notification] = await registration.getNotifications({tag: "/c/general/1"});
    const [page] = await clients.matchAll();
    WindowClient.prototype.focus = async () => page;  // which only a real tap may do
    ExtendableEvent.prototype.waitUntil = () => {};
    dispatchEvent(new NotificationEvent("notificationclick", {notification}));
    return notification.title;
}"""


@pytest.fixture
def network(scene):
    with Network(urlsplit(scene.url).port) as started:
        yield started


@pytest.fixture
def page(scene, visit, network):
    link = scene.link.replace(scene.url, f"http://127.0.0.1:{network.port}")
    page = visit(PHONE, "/c/general", link)
    send(page, "first")
    expect(page.locator("#main")).to_contain_text("first")
    expect(page.locator(".unsent")).to_have_count(0)
    return page


def send(page, text):
    page.locator("#text").fill(text)
    page.get_by_label("Send").tap()


def test_in_a_tunnel_it_says_so_and_afterwards_catches_up_and_sends_once(scene, network, page):
    network.loses_replies = True
    send(page, "heard, but never confirmed")
    page.evaluate("link.probe()")  # as when the phone wakes
    expect(page.get_by_role("status")).to_contain_text("You are offline")
    send(page, "written offline")
    expect(page.locator(".unsent").last).to_contain_text("Waiting for the network")
    scene.say(scene.raj, "missed meanwhile")
    network.loses_replies = False
    network.cut()
    expect(page.locator(".unsent")).to_have_count(0)
    expect(page.locator("#main")).to_contain_text("missed meanwhile")
    expect(page.get_by_role("status")).to_be_hidden()
    assert [message.body for message in scene.said()] == [
        *("first", "heard, but never confirmed", "missed meanwhile", "written offline")
    ]


def test_it_is_installable_and_opens_with_no_network_to_take_a_message(scene, network, page):
    page.wait_for_function("() => navigator.serviceWorker.controller")
    protocol = page.context.new_cdp_session(page)
    found = protocol.send("Page.getInstallabilityErrors")["installabilityErrors"]
    assert {each["errorId"] for each in found} <= {"in-incognito"}
    assert protocol.send("Page.getAppManifest")["errors"] == []
    network.is_down = True
    network.cut()
    page.goto(f"http://127.0.0.1:{network.port}/")
    expect(page.get_by_role("status")).to_contain_text("You are offline")
    assert "first" not in page.inner_text("body")
    send(page, "from the train")
    page.reload()
    expect(page.locator(".unsent")).to_contain_text("from the train")
    network.is_down = False
    expect(page.get_by_text("Nothing needs you")).to_be_visible()
    page.wait_for_function("() => !outbox.all().length")
    assert [message.body for message in scene.said()] == ["first", "from the train"]


def test_the_test_button_names_the_failing_step_and_a_push_opens_its_item(
    scene, visit, push_service
):
    page = visit(PHONE, "/settings")
    page.context.grant_permissions([])
    page.get_by_role("button", name="Turn on").tap()
    expect(page.locator("li.failed")).to_contain_text("Allow them for this site")
    page.context.clear_permissions()
    page.context.grant_permissions(["notifications"])
    page.evaluate(SUBSCRIBE, push_service.subscription)
    push_service.statuses = [403]
    page.get_by_role("button", name="Turn on").tap()
    expect(page.locator("li.failed")).to_contain_text("did not take it: HTTP 403")
    push_service.server_key = page.evaluate("serverKey")

    protocol, workers = page.context.new_cdp_session(page), []
    protocol.on("ServiceWorker.workerRegistrationUpdated", workers.append)
    protocol.send("ServiceWorker.enable")

    def deliver():
        data = json.dumps(push_service.next())
        worker = workers[-1]["registrations"][0]["registrationId"]
        push = {"origin": scene.url, "registrationId": worker, "data": data}
        protocol.send("ServiceWorker.deliverPushMessage", push)

    page.get_by_role("button", name="Send a test").tap()
    expect(page.locator("li.trying")).to_contain_text("It arrives here")
    deliver()
    expect(page.locator("li.passed")).to_have_count(7)
    scene.say(scene.raj, "@ann look at this")
    page.evaluate("() => { window.shown = new Promise((done) => (testPush.arrived = done)) }")
    deliver()
    page.evaluate("shown")
    assert page.context.service_workers[0].evaluate(TAP) == "raj mentioned you in #general"
    expect(page.locator(".focus")).to_contain_text("look at this")
