"""A real browser, whose microphone plays a sample."""

import shutil
from contextlib import contextmanager

import pytest

from tests.support.speech import SAMPLES

playwright = pytest.importorskip("playwright.sync_api", reason="needs playwright")
expect = playwright.expect
expect.set_options(timeout=120_000)

THEMES = ("light", "dark")
PHONE = {"width": 390, "height": 664}  # what a phone's browser leaves of its screen


@contextmanager
def chromium():
    if not (program := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("needs chromium on PATH")
    flags = [
        "--disable-background-networking",
        "--disable-quic",
        "--deny-permission-prompts",
        "--use-fake-device-for-media-stream",
        f"--use-file-for-fake-audio-capture={SAMPLES / 'hello.wav'}",
    ]
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=program, args=flags)
        yield browser
        browser.close()


def colour(locator):
    return locator.evaluate("element => getComputedStyle(element).color")


def assert_fits_the_width(page):
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
