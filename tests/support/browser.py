"""A real browser, whose microphone plays a sample."""

import shutil
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pytest

from tests.support.media import read_with_notices, write_media
from tests.support.sounds import room_tone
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
    with TemporaryDirectory() as folder, playwright.sync_playwright() as driver:
        flags = [
            "--disable-background-networking",
            "--disable-quic",
            "--deny-permission-prompts",
            "--use-fake-device-for-media-stream",
            f"--use-file-for-fake-audio-capture={_write_microphone_sound(Path(folder))}",
        ]
        browser = driver.chromium.launch(executable_path=program, args=flags)
        yield browser
        browser.close()


def _write_microphone_sound(folder):
    """The browser plays it from before the page is handed the microphone, which on a busy machine takes some tenths
    of a second. The sample speaks at once, so a pause comes first."""
    speech, _ = read_with_notices(SAMPLES / "hello.wav")
    sound = np.concatenate([room_tone(1.5), speech])
    return write_media(folder / "microphone.wav", [[(0, sound)]], "pcm_s16le")


def colour(locator):
    return locator.evaluate("element => getComputedStyle(element).color")


def assert_fits_the_width(page):
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
