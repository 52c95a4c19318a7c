"""The machine's own Chromium, for tests, benchmarks and pictures."""

import shutil
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

PHONE = {"viewport": {"width": 360, "height": 740}, "is_mobile": True, "has_touch": True}
DESKTOP = {"viewport": {"width": 1280, "height": 800}}
# Without these it calls home at every start.
_QUIET = (
    *("--disable-gpu", "--disable-quic", "--no-first-run"),
    *("--disable-background-networking", "--disable-component-update", "--disable-sync"),
)


def find():
    return shutil.which("chromium") or shutil.which("google-chrome")


@contextmanager
def launch(*flags):
    options = {"executable_path": find(), "args": [*_QUIET, *flags]}
    with sync_playwright() as playwright, playwright.chromium.launch(**options) as browser:
        yield browser
