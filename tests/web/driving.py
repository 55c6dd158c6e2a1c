"""What a visitor does in the demo's page."""

import re

from tests.support.browser import expect


def open_page(context, url):
    page = context.new_page()
    page.route(re.compile(r"^https?://(?!127\.0\.0\.1)"), lambda route: route.abort())
    page.unanswered = set()
    page.on("request", lambda request: "/queue/" in request.url and page.unanswered.add(request))
    for ending in ("requestfinished", "requestfailed"):
        page.on(ending, lambda request: page.unanswered.discard(request))
    page.goto(url)
    wait_for(page, "empty")
    return page


def wait_for_answers(page):
    """A break that cuts one off makes Gradio reload the page."""
    page.wait_for_timeout(1000)
    while page.unanswered:
        page.wait_for_timeout(1000)


def status(page, tab="transcribe"):
    return page.locator(f"#{tab}-status .ws-status")


def wait_for(page, state, tab="transcribe"):
    expect(status(page, tab)).to_have_attribute("data-state", state)


def clear(page):
    page.locator("#recording").get_by_label("Clear").click()
    wait_for(page, "empty")


def upload(page, path, then="ready"):
    if page.locator("#recording").get_by_label("Clear").count():
        clear(page)
    page.locator("#recording input[type=file]").set_input_files(path)
    expect(status(page)).to_contain_text(path.name)
    wait_for(page, then)


def open_tab(page, tab):
    page.get_by_role("tab", name=tab.title()).click()


def run(page, tab="transcribe", until="done"):
    """The state before may be the one to wait for, so it is first wiped."""
    open_tab(page, tab)
    status(page, tab).evaluate("element => element.dataset.state = ''")
    page.click(f"#{tab}")
    wait_for(page, until, tab)


def lines(page, tab="transcribe"):
    return page.locator(f"#{tab}-result .ws-text")


def shown_text(page, tab="transcribe"):
    return " ".join(lines(page, tab).all_inner_texts())


def download(page, suffix, tab="transcribe"):
    with page.expect_download() as started:
        page.click(f"#{tab}-result a[download$='.{suffix}']")
    return started.value.suggested_filename, started.value.path().read_text(encoding="utf-8")


def player_seconds(page):
    page.wait_for_function("document.getElementById('ws-player')?.duration > 0")
    return page.evaluate("document.getElementById('ws-player').duration")


def start_recording(page):
    record = page.locator("#recorder .record-button")
    if not record.is_visible():
        page.get_by_text("Record from the microphone").click()
    record.click()


def correct(page, index, text, tab="transcribe", then="Enter"):
    page.locator(f"#{tab}-result .ws-edit").nth(index).click()
    lines(page, tab).nth(index).fill(text)
    if then:
        page.keyboard.press(then)


def choose(page, label, option):
    page.get_by_label(label, exact=True).click()
    page.get_by_role("option", name=option, exact=True).click()


def played_from(page, click):
    """Where the player is sent by that click."""
    page.evaluate("window.sought = null")
    page.evaluate("document.addEventListener('seeking', e => window.sought = [e.target.currentTime], {capture: true})")
    click()
    return page.wait_for_function("window.sought").json_value()[0]
