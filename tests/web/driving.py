"""What a visitor does in the demo's page."""

import re
from urllib.parse import urljoin

from tests.support import editing
from tests.support.browser import expect, playwright

_TIMEOUT_MS = 120_000
_POLL_MS = 20  # `expect` looks only twice a second after its first few tries


def new_tab(context):
    context.set_default_timeout(_TIMEOUT_MS)
    page = context.new_page()
    page.route(re.compile(r"^https?://(?!127\.0\.0\.1)"), lambda route: route.abort())
    return page


def forget_visit(page):
    """Leaves the tab as a new browser's."""
    if page.url.startswith("http"):
        page.evaluate("void window.endCapture?.()")
        blank = urljoin(page.url, "/blank")
        page.route(blank, lambda route: route.fulfill(content_type="text/html", body=""), times=1)
        page.goto(blank)
        page.evaluate("localStorage.clear(); sessionStorage.clear()")
    page.context.clear_permissions()


def wait_for_answers(page):
    """Events are answered in turn, so two more show that all before them have been."""
    for task in ("translate", "transcribe"):
        page.get_by_role("radio", name=task).check()
        expect(page.locator("#transcribe")).to_have_text(task.title())


def status(page, tab="transcribe"):
    return page.locator(f"#{tab}-status .ws-status")


def wait_for_text(page, selector, text):
    has_text = "([selector, text]) => document.querySelector(selector)?.textContent.includes(text)"
    page.wait_for_function(has_text, arg=[selector, text], polling=_POLL_MS)


def wait_for(page, state, tab="transcribe", text=""):
    try:
        wait_for_text(page, f"#{tab}-status .ws-status[data-state={state}]", text)
    except playwright.TimeoutError as error:
        raise AssertionError(f"Not {state}: {status(page, tab).evaluate('element => element.outerHTML')}") from error


def notice_break(page):
    expect(page.locator("body[data-offline]")).to_be_attached()


def clear(page):
    page.locator("#recording").get_by_label("Clear").click()
    wait_for(page, "empty")


def upload(page, path, then="ready"):
    if page.locator("#recording").get_by_label("Clear").count():
        clear(page)
    page.locator("#recording input[type=file]").set_input_files(path)
    wait_for(page, then, text=path.name)


def open_tab(page, tab):
    page.get_by_role("tab", name=tab.title()).click()


def run(page, tab="transcribe", until="done"):
    """The state before may be the one to wait for, so it is first wiped."""
    open_tab(page, tab)
    status(page, tab).evaluate("element => element.dataset.state = ''")
    page.click(f"#{tab}")
    wait_for(page, until, tab)


def lines_so_far(page, tab="transcribe"):
    return page.locator(f"#{tab}-result .ws-line")


def editor(page, tab="transcribe"):
    frame = page.frame_locator(f"#{tab}-result iframe")
    expect(frame.locator("html.hosted")).to_be_attached()
    return frame


def lines(page, tab="transcribe"):
    return editor(page, tab).locator(".text")


def shown_text(page, tab="transcribe"):
    return " ".join(lines(page, tab).all_text_contents())


def download(page, suffix, tab="transcribe"):
    editor(page, tab)
    return editing.downloaded(page, page.locator(f"#{tab}-result [data-format={suffix}]").click)


def player_seconds(page):
    page.wait_for_function("document.getElementById('ws-player')?.duration > 0")
    return page.evaluate("document.getElementById('ws-player').duration")


def start_recording(page):
    record = page.locator("#recorder .record-button")
    if not record.is_visible():
        page.get_by_text("Record from the microphone").click()
    record.click()


def record(page, seconds):
    """The microphone gives its sound in real time. The take is left running."""
    start_recording(page)
    wait_for_text(page, "#transcribe-status", "Recording")
    page.wait_for_timeout(1000 * seconds)


def correct(page, index, text, tab="transcribe", then="Enter"):
    editing.correct(editor(page, tab), index, text, then)


def choose(page, label, option):
    page.get_by_label(label, exact=True).click()
    page.get_by_role("option", name=option, exact=True).click()


def played_from(page, click):
    """Where the player is sent by that click."""
    page.evaluate("window.sought = null")
    page.evaluate("document.addEventListener('seeking', e => window.sought = [e.target.currentTime], {capture: true})")
    click()
    return page.wait_for_function("window.sought").json_value()[0]
