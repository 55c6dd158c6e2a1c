"""No break, reload or click costs a visitor their work."""

import pytest

from tests.support.browser import expect
from tests.support.speech import SAMPLES
from tests.web.driving import (
    choose,
    clear,
    correct,
    download,
    lines,
    lines_so_far,
    notice_break,
    open_tab,
    record,
    run,
    shown_text,
    start_recording,
    status,
    upload,
    wait_for,
    wait_for_answers,
)

pytest.importorskip("gradio", reason="needs the demo extra")
pytestmark = pytest.mark.slow


def bring_back(page, what):
    page.locator(".ws-aside", has_text=what).first.get_by_role("button").click()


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
    expect(other.locator("iframe, #ws-player, .ws-warning")).to_have_count(0)
    expect(other.get_by_label("Glossary")).to_have_value("")


def test_a_run_outlasts_a_break_and_the_page_is_not_reloaded(visit, link, long_file):
    page = visit(url=link.url)
    upload(page, long_file)
    run(page, until="running")
    expect(lines_so_far(page).first).to_be_visible()
    page.evaluate("window.isSamePage = true")
    with link.broken():
        notice_break(page)
        n_lines = lines_so_far(page).count()
    expect(lines_so_far(page).nth(n_lines + 3)).to_be_attached()
    expect(page.locator("body[data-offline]")).to_have_count(0)
    assert page.evaluate("window.isSamePage")
    page.reload()
    wait_for(page, "running")
    page.click("#transcribe-stop")
    wait_for(page, "stopped")


def test_the_newer_of_two_corrections_in_a_break_counts_and_a_download_waits(visit, link):
    page = visit(url=link.url)
    upload(page, SAMPLES / "hello.wav")
    run(page)
    with page.expect_download() as started, link.broken():
        notice_break(page)
        correct(page, 0, "First try.")
        correct(page, 0, "Second try.", then=None)
        page.click("#transcribe-result [data-format=txt]")
    assert started.value.path().read_text().startswith("Second try.")
    page.reload()
    expect(lines(page).first).to_have_text("Second try.")


def test_an_event_whose_answer_is_lost_is_done_once_and_shown(visit, link):
    page = visit(url=link.url)
    upload(page, SAMPLES / "yes.wav")
    run(page)
    wait_for_answers(page)
    link.loses_answers = True
    page.click("#transcribe")
    page.wait_for_timeout(3000)  # the run ends, and the click is sent again and again
    status(page).evaluate("element => element.dataset.state = ''")
    link.loses_answers = False
    wait_for(page, "done")
    expect(page.locator(".ws-aside")).to_have_count(1)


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


def test_a_duplicated_tab_shares_corrections_and_a_new_tab_gets_nothing(visit, server):
    page = visit(is_alone=True)
    upload(page, SAMPLES / "lighthouse.mp3")
    run(page)
    with page.expect_popup() as opened:
        page.evaluate("void window.open(location.href)")
    duplicate = opened.value
    correct(page, 0, "From the first tab.")
    correct(duplicate, 1, "From the second.", then=None)
    duplicate.get_by_role("radio", name="translate").check()
    expect(duplicate.locator("#transcribe")).to_have_text("Translate")
    duplicate.close()
    page.reload()
    assert download(page, "txt")[1].startswith("From the first tab.\nFrom the second.\n")
    expect(page.locator("#transcribe")).to_have_text("Transcribe")

    page.close()
    later = page.context.new_page()
    later.goto(server.url)
    wait_for(later, "empty")
    expect(later.locator("iframe, #ws-player, .ws-aside")).to_have_count(0)
    upload(later, SAMPLES / "lighthouse.mp3")
    run(later)
    assert "lighthouse" in shown_text(later) and "From the" not in shown_text(later)


def test_what_earlier_visits_left_in_the_browser_goes_after_a_week(page):
    page.evaluate("""async () => {
        for (const days of [6, 8]) {
            const name = `whisper-spec 1-${days} more`;
            localStorage.setItem(`whisper-spec 1-${days} seen`, Date.now() - days * 24 * 3600e3);
            localStorage.setItem(name, "");
            await caches.open(name);
        }
        localStorage.setItem("whisper-spec file 12-3 text 0", "");
    }""")
    page.reload()
    wait_for(page, "empty")
    wait_for_answers(page)
    assert [name.split("-")[-1] for name in page.evaluate("caches.keys()")] == ["6 more"]
    kept = page.evaluate("Object.keys(localStorage).filter((name) => /^whisper-spec (1-|file)/.test(name))")
    assert sorted(name.split("-")[-1] for name in kept) == ["3 text 0", "6 more", "6 seen"]
    page.evaluate("async () => Promise.all((await caches.keys()).map((name) => caches.delete(name)))")


def test_neither_running_again_nor_bringing_back_erases_a_text(page):
    upload(page, SAMPLES / "german.flac")
    run(page)
    german = shown_text(page)
    page.get_by_role("radio", name="translate").check()
    run(page)
    english = shown_text(page)
    assert english != german
    for text in (german, english):
        bring_back(page, text[:10])
        expect(lines(page).first).to_contain_text(text[:10])
        expect(page.locator(".ws-aside")).to_have_count(1)


def test_corrections_can_be_brought_back_after_whatever_replaced_them(page):
    def take():
        record(page, seconds=1)
        page.click("#transcribe-stop")
        expect(status(page)).to_have_text("audio.wav is ready.")

    upload(page, SAMPLES / "hello.wav")
    run(page)
    correct(page, 0, "My own words.")
    run(page)
    expect(lines(page).first).to_have_text("My own words.")  # the same text has the same corrections
    for replace in (page.get_by_role("button", name="yes.wav").click, lambda: clear(page), take):
        replace()
        expect(page.locator("iframe")).to_have_count(0)
        bring_back(page, "small model")
        expect(lines(page).first).to_have_text("My own words.")
        expect(page.locator("#recording")).to_contain_text("hello")
        assert download(page, "txt")[1].startswith("My own words.")
    bring_back(page, "Your recording")
    expect(status(page)).to_have_text("audio.wav is ready.")


def test_leaving_in_the_middle_of_a_take_asks_first(page):
    start_recording(page)
    expect(status(page)).to_contain_text("Recording")
    page.once("dialog", lambda dialog: dialog.accept())
    with page.expect_event("dialog"):
        page.reload()
    expect(status(page)).to_contain_text("that take is lost")
