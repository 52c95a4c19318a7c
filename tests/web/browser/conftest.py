"""One Chromium serves all of these tests, each in a profile of its own."""

import os

import pytest
from playwright.sync_api import expect

from tests.support import PATIENCE
from tests.web import chromium


@pytest.fixture(scope="package")
def browser():
    if not chromium.find():
        strict = os.environ.get("PARTY_TESTS_NO_SKIP") == "1"
        (pytest.fail if strict else pytest.skip)("chromium is not installed")
    expect.set_options(timeout=PATIENCE * 1000)
    with chromium.launch() as started:
        yield started


@pytest.fixture
def visit(browser, scene):
    """Opens a pairing link. A test fails if its page threw, or broke the content policy."""
    contexts, problems = [], []

    def heard(message):
        if "Content Security Policy" in message.text:
            problems.append(message.text)

    def open_page(device, path="/", link=None):
        contexts.append(browser.new_context(**device))
        contexts[-1].set_default_timeout(PATIENCE * 1000)
        page = contexts[-1].new_page()
        page.on("pageerror", lambda error: problems.append(error.stack))
        page.on("console", heard)
        page.goto((link or scene.link).replace("/pair#", f"{path}#"))
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert not problems
