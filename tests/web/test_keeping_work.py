"""No break, reload or click costs a visitor their work."""

import json
import time

import pytest

from tests.support.browser import expect
from tests.support.speech import SAMPLES, words
from tests.web.driving import (
    choose,
    clear,
    correct,
    download,
    lines,
    open_tab,
    record,
    run,
    shown_text,
    start_recording,
    status,
    upload,
    wait_for,
    wait_for_answers,
    wait_for_text,
)
from tests.web.hosting import Link

pytest.importorskip("gradio", reason="needs the demo extra")
pytestmark = pytest.mark.slow


@pytest.fixture
def link(server):
    link = Link(server.port)
    yield link
    link.close()


def signs_of_a_break(page):
    """Gradio's if the break cut off an answer, after which it reloads the page, and ours if it stopped a request."""
    return page.get_by_text("server was lost").or_(page.locator("body[data-offline]"))


def notice_break(page):
    expect(signs_of_a_break(page).first).to_be_attached()


def recover(page, tab="transcribe"):
    expect(signs_of_a_break(page)).to_have_count(0)
    expect(status(page, tab)).to_be_visible()


def bring_back(page, what):
    page.locator(".ws-aside", has_text=what).get_by_role("button").click()


def dictate(page):
    run(page, "live", until="running")
    wait_for_text(page, "#live-result", "small model")
    page.click("#live-stop")
    wait_for(page, "done", "live")
    return shown_text(page, "live")


def test_a_reload_and_back_find_everything_and_another_visitor_nothing(page, visit, server):
    upload(page, SAMPLES / "hello.wav")
    choose(page, "Language", "English")
    page.get_by_label("Glossary").fill("Kubernetes")
    run(page)
    correct(page, 0, "Typed, and never sent.", then=None)
    page.reload()
    expect(lines(page).first).to_have_text("Typed, and never sent.")

    open_tab(page, "align")
    # The visitor leaves before Gradio has handled the keys, as happens on a busy machine.
    page.evaluate("document.body.addEventListener('input', event => event.stopPropagation(), true)")
    page.get_by_label("Script").fill("A script so far")
    page.goto("about:blank")
    page.go_back()
    expect(page.get_by_role("tab", name="Align")).to_have_attribute("aria-selected", "true")
    for label, value in (("Script", "A script so far"), ("Glossary", "Kubernetes"), ("Language", "English")):
        expect(page.get_by_label(label)).to_have_value(value)
    expect(page.locator("#recording")).to_contain_text("hello")
    expect(page.locator("#ws-player")).to_have_count(1)
    open_tab(page, "transcribe")
    assert download(page, "txt")[1].startswith("Typed, and never sent.")

    other = visit()
    expect(other.locator(".ws-line, #ws-player, .ws-warning")).to_have_count(0)
    expect(other.get_by_label("Glossary")).to_have_value("")


def test_a_run_and_a_correction_outlast_a_break(visit, link, long_file):
    page = visit(url=link.url)
    upload(page, long_file)
    run(page, until="running")
    expect(lines(page).first).to_be_visible()
    with link.broken():
        notice_break(page)
        n_lines = lines(page).count()
    expect(lines(page).nth(n_lines + 3)).to_be_attached()
    recover(page)
    page.reload()
    wait_for(page, "running")
    page.click("#transcribe-stop")
    wait_for(page, "stopped")

    with link.broken():
        correct(page, 1, "Typed in the break.")
        notice_break(page)
    recover(page)
    expect(lines(page).nth(1)).to_have_text("Typed in the break.")
    assert "Typed in the break." in download(page, "txt")[1]


def test_dictation_outlasts_a_break_and_its_times_hold(visit, link):
    page = visit(url=link.url)
    run(page, "live", until="running")
    expect(status(page, "live")).to_contain_text("Lag")
    started = time.monotonic()
    wait_for_text(page, "#live-result", "large model")
    with link.broken():
        time.sleep(3)  # more sound than the check of the duration lets go missing
    recover(page, "live")
    page.reload()
    hole = status(page, "live").locator(".ws-warning", has_text="No sound arrived from").first
    expect(hole).to_be_visible()
    seconds = time.monotonic() - started
    with link.broken():
        page.click("#live-stop")
        notice_break(page)
    wait_for(page, "done", "live")

    stored = json.loads(download(page, "json", "live")[1])
    assert "large model" in stored["text"] and stored["duration"] > seconds - 2
    assert hole.inner_text() in stored["warnings"]


def test_an_upload_and_a_take_that_a_break_catches_are_sent_again(visit, link):
    page = visit(url=link.url)
    wait_for_answers(page)
    with link.broken():
        page.locator("#recording input[type=file]").set_input_files(SAMPLES / "hello.wav")
        expect(page.locator("body[data-offline]")).to_be_attached()
    expect(status(page)).to_have_text("hello.wav is ready.")

    record(page, seconds=1)
    with link.broken():
        page.get_by_label("Glossary").fill("Typed meanwhile")
        with page.expect_event("requestfailed", lambda request: "/upload" in request.url):
            page.click("#transcribe-stop")
    expect(status(page)).to_have_text("audio.wav is ready.")


def test_a_closed_tabs_visit_passes_on_and_an_older_tab_undoes_nothing(visit, server):
    page = visit(is_alone=True)
    upload(page, SAMPLES / "hello.wav")
    run(page)
    correct(page, 0, "First try.")
    with page.expect_popup() as opened:
        page.evaluate("void window.open(location.href)")
    correct(opened.value, 0, "Second try.")
    assert download(opened.value, "txt")[1].startswith("Second try.")
    opened.value.close()
    page.reload()
    expect(lines(page).first).to_have_text("Second try.")

    page.goto("about:blank")
    later = page.context.new_page()
    later.goto(server.url)
    expect(lines(later).first).to_have_text("Second try.")
    later.get_by_role("button", name="yes.wav").click()
    wait_for(later, "ready")
    run(later)
    clear(later)
    expect(later.locator(".ws-aside")).to_contain_text(["Your text was set aside", "Your corrected text"])


def test_a_microphone_that_ends_keeps_its_text_and_frees_the_worker(page):
    page.evaluate("""() => {
        const ask = navigator.mediaDevices.getUserMedia;
        navigator.mediaDevices.getUserMedia = async (constraints) => (window.stream = await ask(constraints));
    }""")
    run(page, "live", until="running")
    wait_for_text(page, "#live-result", "next few")
    page.evaluate("stream.getAudioTracks()[0].dispatchEvent(new Event('ended'))")
    wait_for(page, "done", "live")
    expect(status(page, "live")).to_contain_text("The microphone stopped")
    assert "model guesses" in download(page, "txt", "live")[1]


def test_the_microphone_opens_only_when_its_first_words_can_be_kept(page):
    page.evaluate("""() => {
        window.steps = [];
        const ask = navigator.mediaDevices.getUserMedia;
        navigator.mediaDevices.getUserMedia = (constraints) => (steps.push("microphone"), ask(constraints));
        const load = AudioWorklet.prototype.addModule;
        AudioWorklet.prototype.addModule = async function (address) {
            await load.call(this, address);
            steps.push("worklet");
        };
    }""")
    dictate(page)
    assert page.evaluate("steps") == ["worklet", "microphone"]


def test_corrections_can_be_brought_back_after_whatever_replaced_them(page):
    def take():
        record(page, seconds=1)
        page.click("#transcribe-stop")
        expect(status(page)).to_have_text("audio.wav is ready.")

    upload(page, SAMPLES / "hello.wav")
    run(page)
    correct(page, 0, "My own words.")
    for replace in (lambda: run(page), page.get_by_role("button", name="yes.wav").click, lambda: clear(page), take):
        replace()
        expect(lines(page).filter(has_text="My own words")).to_have_count(0)
        bring_back(page, "My own words")
        expect(lines(page).first).to_have_text("My own words.")
        expect(page.locator("#recording")).to_contain_text("hello")
        assert download(page, "txt")[1].startswith("My own words.")
    bring_back(page, "Your recording")
    expect(status(page)).to_have_text("audio.wav is ready.")


def test_dictation_can_be_brought_back_after_a_microphone_that_fails(page):
    text = dictate(page)
    page.context.clear_permissions()
    run(page, "live", until="failed")
    bring_back(page, "Your dictation")
    wait_for(page, "done", "live")
    assert words(download(page, "txt", "live")[1]) == words(text) == words(shown_text(page, "live"))


def test_leaving_in_the_middle_of_a_take_asks_first(page):
    start_recording(page)
    expect(status(page)).to_contain_text("Recording")
    page.once("dialog", lambda dialog: dialog.accept())
    with page.expect_event("dialog"):
        page.reload()
    expect(status(page)).to_contain_text("that take is lost")
