"""The real page, in a real browser and both themes, with a real model."""

import os
import re
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import soundfile
import srt

import whisper_spec
from tests.audio.test_stream import windows
from tests.support.browser import PHONE, THEMES, assert_fits_the_width, chromium, colour, expect
from tests.support.media import write_media
from tests.support.speech import RATE, SAMPLES, sample, sample_text, silence, wer, words
from tests.web.hosting import running_demo
from whisper_spec.transcript.stats import Stats

pytest.importorskip("gradio", reason="needs the demo extra")
pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def server():
    with running_demo("base", "tiny", "--offer-draft", "base", "--threads", "1") as process:
        yield process


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture(params=THEMES)
def visit(request, server, browser):
    """Opens the page as one more visitor."""
    contexts = []

    def open_page(permissions=("microphone",), **settings):
        contexts.append(browser.new_context(color_scheme=request.param, permissions=permissions, **settings))
        page = contexts[-1].new_page()
        page.route(re.compile(r"^https?://(?!127\.0\.0\.1)"), lambda route: route.abort())
        page.goto(server.url)
        wait_for(page, "empty")
        assert page.locator("body.dark").count() == (request.param == "dark")
        return page

    yield open_page
    for context in contexts:
        context.close()


@pytest.fixture
def page(visit):
    return visit()


@pytest.fixture(scope="module")
def long_file(tmp_path_factory):
    """Half an hour, so that a run is still going whenever a test looks."""
    path = tmp_path_factory.mktemp("long") / "long.mp3"
    path.write_bytes((SAMPLES / "lighthouse.mp3").read_bytes() * 42)
    return path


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
    return page.locator(f"#{tab}-result .ws-line span")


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


def cpu_seconds(process):
    ticks = Path(f"/proc/{process.pid}/stat").read_text().rsplit(")")[-1].split()[11]
    return int(ticks) / os.sysconf("SC_CLK_TCK")


def test_a_result_plays_is_corrected_and_goes_with_its_file(page):
    expect(page.locator(".ws-downloads")).to_have_count(0)
    upload(page, SAMPLES / "lighthouse.mp3")
    run(page)
    expect(status(page)).to_contain_text("42.2 s of audio")
    assert wer(sample_text("lighthouse.mp3"), shown_text(page)) < 0.06

    last = page.locator(".ws-line button").last
    last.click()
    page.wait_for_function(f"document.getElementById('ws-player').currentTime >= {last.get_attribute('data-start')}")

    corrected = lines(page).first.inner_text().replace("lighthouse", "<b>beacon</b>")
    assert "beacon" in corrected
    lines(page).first.fill(corrected)
    name, subtitles = download(page, "srt")
    assert name == "lighthouse.mp3.srt"
    assert wer(shown_text(page), " ".join(cue.content for cue in srt.parse(subtitles))) < 0.03 and "beacon" in subtitles
    assert download(page, "txt")[1].startswith(corrected)
    expect(lines(page).first).to_have_text(corrected)

    expect(page.locator("#transcribe-stop")).to_be_disabled()
    page.get_by_role("button", name="german.flac").click()
    wait_for(page, "ready")
    expect(page.locator(".ws-line, .ws-downloads")).to_have_count(0)

    page.get_by_label("translate").check()
    run(page)
    assert download(page, "srt")[0] == "german.flac.translation.srt"
    clear(page)
    expect(page.locator(".ws-line, .ws-downloads, #ws-player")).to_have_count(0)
    expect(page.locator("#transcribe")).to_be_disabled()


def test_corrections_survive_typing_on_emptying_and_a_lost_connection(page):
    upload(page, SAMPLES / "hello.wav")
    open_tab(page, "align")
    first, second = "A small model guesses the next few words.", "And a large model checks them all at once."
    page.get_by_label("Script").fill(f"{first}\n\n{second}")
    run(page, "align")
    subtitles = download(page, "srt", "align")[1]

    page.evaluate("window.stop()")  # drops the connection by which Gradio knows that the page is open
    lines(page, "align").last.fill("")
    lines(page, "align").first.fill("")
    page.keyboard.type(first, delay=40)  # the answer to the other line's correction comes meanwhile
    assert download(page, "txt", "align")[1].strip() == first

    lines(page, "align").last.fill(second)
    assert download(page, "srt", "align")[1] == subtitles


def test_a_double_click_is_one_run_and_stop_keeps_its_text(server, page, long_file):
    upload(page, long_file)
    page.dblclick("#transcribe")
    expect(page.locator("#transcribe")).to_have_text("Transcribing…")
    expect(page.locator("#transcribe")).to_be_disabled()
    expect(lines(page).first).to_be_visible()
    page.click("#transcribe-stop")
    wait_for(page, "stopped")
    so_far = shown_text(page)

    page.wait_for_timeout(4000)
    expect(status(page)).to_have_text("Stopped.")
    assert shown_text(page) == so_far and "lighthouse" in so_far
    if sys.platform == "linux":  # neither this run nor a second one goes on
        before = cpu_seconds(server)
        time.sleep(1)
        assert cpu_seconds(server) - before < 0.3

    run(page, until="running")
    clear(page)
    expect(lines(page)).to_have_count(0)


def test_visitors_wait_in_turn(visit, long_file):
    first, second, third = visit(), visit(), visit()
    upload(first, long_file)
    upload(second, SAMPLES / "hello.wav")
    upload(third, SAMPLES / "weather.flac")
    run(first, until="running")
    for place, page in enumerate((second, third), 1):
        run(page, until="waiting")
        expect(status(page)).to_have_text(f"Waiting: number {place} in the queue.")
    second.click("#transcribe-stop")
    expect(status(third)).to_contain_text("number 1")
    first.close()
    wait_for(third, "done")
    assert wer(sample_text("weather.flac"), shown_text(third)) < 0.1
    wait_for(second, "stopped")


def test_the_take_that_is_shown_is_the_one_transcribed(page):
    def transcribed_seconds():
        wait_for(page, "ready")
        run(page)
        seconds = float(re.search(r"([\d.]+) s of audio", status(page).inner_text())[1])
        assert seconds == pytest.approx(player_seconds(page), abs=0.1)
        return seconds

    def record(milliseconds):
        start_recording(page)
        expect(status(page)).to_contain_text("Recording")
        page.wait_for_timeout(milliseconds)
        page.click("#transcribe-stop")

    record(3000)
    whole = transcribed_seconds()
    page.locator("#recorder").get_by_label("Trim audio to selection").click()
    page.locator("#recorder").get_by_role("button", name="Trim", exact=True).click()
    trimmed = transcribed_seconds()
    assert trimmed < whole - 1

    page.locator("#recorder").get_by_label("Clear").click()
    wait_for(page, "empty")
    record(4000)
    assert transcribed_seconds() > trimmed + 1


def test_stop_ends_a_take_whatever_was_clicked_meanwhile(page):
    upload(page, SAMPLES / "hello.wav")
    start_recording(page)
    expect(status(page)).to_contain_text("Recording")
    expect(page.locator("#recording")).not_to_contain_text("hello")
    page.get_by_role("button", name="yes.wav").click()
    expect(page.locator("#ws-player")).to_have_count(1)
    page.get_by_text("Record from the microphone").click()
    page.click("#transcribe-stop")
    expect(status(page)).to_have_text("audio.wav is ready.")


def test_a_refused_microphone_says_what_to_do(visit):
    page = visit(permissions=())
    start_recording(page)
    expect(status(page)).to_contain_text("Allow it in the site's settings")
    run(page, "live", until="failed")
    expect(status(page, "live")).to_contain_text("Allow it in the site's settings")
    expect(page.locator("#live")).to_be_enabled()


def test_a_refused_file_keeps_its_reason_and_the_next_one_works(page, tmp_path):
    (tmp_path / "broken.mp3").write_text("not a song")
    (tmp_path / "huge.wav").write_bytes(bytes(21 * 2**20))
    for name, reason in (("broken.mp3", "it is not audio"), ("huge.wav", "limit of 20 MB")):
        upload(page, tmp_path / name, then="failed")
        page.wait_for_timeout(1000)
        expect(status(page)).to_contain_text(reason)
        expect(page.locator("#transcribe")).to_be_disabled()
    upload(page, SAMPLES / "hello.wav")
    run(page)
    assert wer(sample_text("hello.wav"), shown_text(page)) < 0.1


def test_warnings_are_in_the_status_line(page, tmp_path):
    whole = (SAMPLES / "hello.wav").read_bytes()
    (tmp_path / "cut.wav").write_bytes(whole[: len(whole) * 2 // 3])
    upload(page, tmp_path / "cut.wav")
    run(page, "compare")
    expect(status(page, "compare").locator(".ws-warning")).to_contain_text(re.compile("^cut.wav.*truncated"))

    open_tab(page, "transcribe")
    upload(page, SAMPLES / "hello.wav")
    page.get_by_label("Glossary").fill("\n".join(f"Term number {number}" for number in range(200)))
    run(page)
    expect(status(page).locator(".ws-warning").first).to_contain_text("glossary")


def test_what_the_browser_cannot_play_is_made_playable(page, tmp_path):
    speech = sample("hello.wav")
    for name, codec in (("a.wma", "wmav2"), ("b.aiff", "pcm_s16be"), ("c.avi", "pcm_s16le")):
        upload(page, write_media(tmp_path / name, [[(0, speech)]], codec, encoding={"b": "64k"}))
        assert player_seconds(page) == pytest.approx(len(speech) / RATE, abs=0.3)
        page.evaluate("document.getElementById('ws-player').play()")
        page.wait_for_function("document.getElementById('ws-player').currentTime > 0.1")


def test_compare_shows_the_transcript_once_and_the_chosen_draft(page, tmp_path):
    speech = np.tile(sample("weather.flac"), 8)
    loud = np.abs(speech[: len(speech) // 160 * 160]).reshape(-1, 160).max(axis=1) > 0.03
    unbroken = speech[: len(loud) * 160].reshape(-1, 160)[loud].ravel()[: 36 * RATE]
    first, second = windows(unbroken)
    assert second.start_seconds < first.end_seconds
    soundfile.write(tmp_path / "unbroken.wav", unbroken, RATE)
    upload(page, tmp_path / "unbroken.wav")
    run(page)
    open_tab(page, "compare")
    page.get_by_label("Draft length").click()
    page.get_by_role("option", name="3", exact=True).click()
    run(page, "compare")
    expect(page.locator("#compare-result")).to_contain_text("✓ identical")
    assert words(page.locator(".ws-tokens").inner_text()) == words(shown_text(page))
    assert page.locator(".ws-tokens .ws-drafted").count() > 1 and page.locator(".ws-tokens .ws-corrected").count() > 1
    expect(page.locator(".ws-positions .ws-bar")).to_have_count(3)

    open_tab(page, "transcribe")
    upload(page, SAMPLES / "hello.wav")
    open_tab(page, "compare")
    page.get_by_label("Draft", exact=True).click()
    page.get_by_role("option", name="base").click()
    run(page, "compare")
    expect(page.locator("#compare-result")).to_contain_text("Drafted by base")


def test_compare_tells_its_progress_and_silence(page, long_file, tmp_path):
    upload(page, long_file)
    run(page, "compare", until="running")
    expect(status(page, "compare")).to_contain_text(re.compile(r"Run 1 of 2, plain base.*tiny.*\d:\d\d of \d+:\d\d"))
    page.click("#compare-stop")
    wait_for(page, "stopped", "compare")

    soundfile.write(tmp_path / "silence.wav", silence(5), RATE)
    open_tab(page, "transcribe")
    upload(page, tmp_path / "silence.wav")
    run(page, "compare")
    expect(status(page, "compare")).to_contain_text("no speech found")
    expect(page.locator(".ws-figures")).to_have_count(0)


def test_a_loss_and_a_difference_do_not_look_like_a_win(page):
    """The figures are made up: a test cannot count on a time, and int8 never differs."""
    from whisper_spec.web.comparison import Comparison
    from whisper_spec.web.comparison_view import comparison

    result = page.locator("#compare-result")

    def show(drafted_seconds, difference):
        plain, drafted = (Stats(seconds=seconds, verify_seconds=seconds) for seconds in (2, drafted_seconds))
        html = comparison(Comparison(plain, drafted, difference, []))
        result.evaluate("(element, html) => element.innerHTML = html", html)

    open_tab(page, "compare")
    show(1, None)
    winning = colour(result.get_by_text("2.00× faster").first)
    expect(result).not_to_contain_text("lost")

    show(4, {"window_start": 65})
    expect(result).to_contain_text("The draft lost")
    expect(result).to_contain_text("first in the window at 1:05")
    assert colour(result.get_by_text("2.00× slower").first) == colour(result.get_by_text("✗ different")) != winning


def test_a_pasted_script_is_aligned(page, tmp_path):
    upload(page, SAMPLES / "hello.wav")
    run(page, "align", until="failed")
    script = sample_text("hello.wav").upper()
    page.get_by_label("Script").fill(f"1\n00:00:09,000 --> 00:00:12,000\n{script}\n")
    run(page, "align")
    assert shown_text(page, "align").split() == script.split()
    name, text = download(page, "json", "align")
    (tmp_path / name).write_text(text, encoding="utf-8")
    timed = [word for segment in whisper_spec.Transcript.load(tmp_path / name).segments for word in segment.words]
    assert name == "hello.wav.aligned.json" and all(word.probability for word in timed)


def test_live_text_is_grey_until_it_is_final(page):
    run(page, "live", until="running")
    expect(status(page, "live")).to_contain_text(re.compile(r"Lag: \d+\.\d s"))
    grey = page.wait_for_function(
        "[...document.querySelectorAll('.ws-partial')].map(partial => getComputedStyle(partial).color)[0]"
    ).json_value()
    expect(page.locator("#live-result")).to_contain_text("small model")
    page.click("#live-stop")
    wait_for(page, "done", "live")
    expect(page.locator(".ws-partial")).to_have_count(0)
    assert colour(lines(page, "live").first) != grey
    assert words(download(page, "txt", "live")[1]) == words(shown_text(page, "live"))

    run(page, "live", until="running")
    expect(status(page, "live")).to_contain_text("Lag")
    page.click("#live-stop")
    wait_for(page, "done", "live")


def test_on_a_phone_each_button_is_in_reach_and_nothing_is_too_wide(visit):
    page = visit(viewport=PHONE)
    upload(page, SAMPLES / "hello.wav")
    for tab in ("transcribe", "compare", "align", "live"):
        open_tab(page, tab)
        page.evaluate("scrollTo(0, 0)")
        expect(page.locator(f"#{tab}")).to_be_in_viewport(ratio=1)
    for tab in ("transcribe", "compare"):
        run(page, tab)
        assert_fits_the_width(page)
    expect(page.locator(".ws-positions")).to_be_visible()
