"""The real page, in a real browser, with a real model."""

import json
import re

import numpy as np
import psutil
import pytest
import soundfile
import srt

import whisper_spec
from tests.audio.test_stream import windows
from tests.support.browser import PHONE, THEMES, assert_fits_the_width, colour, expect
from tests.support.media import write_media
from tests.support.speech import RATE, SAMPLES, corpus, sample, sample_text, silence, wer, words
from tests.web.driving import (
    choose,
    clear,
    correct,
    download,
    editor,
    lines,
    lines_so_far,
    open_tab,
    played_from,
    player_seconds,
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
from tests.web.hosting import running_demo
from whisper_spec.transcript.stats import Stats

gradio_client = pytest.importorskip("gradio_client", reason="needs the demo extra")
pytestmark = pytest.mark.slow


in_both_themes = pytest.mark.parametrize("theme", THEMES)


def test_a_result_plays_is_corrected_and_goes_with_its_file(page):
    expect(page.locator(".ws-downloads")).to_have_count(0)
    upload(page, SAMPLES / "lighthouse.mp3")
    run(page)
    expect(status(page)).to_contain_text("42.2 s of audio")
    assert wer(sample_text("lighthouse.mp3"), shown_text(page)) < 0.06

    last = editor(page).get_by_title("Play from here").last
    assert played_from(page, last.click) == pytest.approx(float(last.get_attribute("data-start")), abs=0.01)

    corrected = lines(page).first.inner_text().replace("lighthouse", "<b>beacon</b>")
    assert "beacon" in corrected
    correct(page, 0, corrected, then=None)
    name, subtitles = download(page, "srt")
    assert name == "lighthouse.mp3.srt"
    assert wer(shown_text(page), " ".join(cue.content for cue in srt.parse(subtitles))) < 0.03 and "beacon" in subtitles
    assert download(page, "txt")[1].startswith(corrected)
    expect(lines(page).first).to_have_text(corrected)

    expect(page.locator("#transcribe-stop")).to_be_disabled()
    page.get_by_role("button", name="german.flac").click()
    wait_for(page, "ready")
    expect(page.locator("iframe, .ws-downloads")).to_have_count(0)

    page.get_by_label("translate").check()
    expect(page.locator("#transcribe")).to_have_text("Translate")
    run(page)
    expect(status(page)).to_contain_text("A translation into English, from German.")
    assert download(page, "srt")[0] == "german.flac.translation.srt"
    clear(page)
    expect(page.locator("iframe, .ws-downloads, #ws-player")).to_have_count(0)
    expect(page.locator("#transcribe")).to_be_disabled()


def test_a_double_click_is_one_run_and_stop_keeps_its_text(server, page, long_file):
    other_client = gradio_client.Client(server.url, verbose=False, analytics_enabled=False)
    upload(page, long_file)
    page.dblclick("#transcribe")
    expect(page.locator("#transcribe")).to_have_text("Transcribing…")
    expect(page.locator("#transcribe")).to_be_disabled()
    time = lines_so_far(page).nth(1).get_by_role("button")
    start = float(time.get_attribute("data-start"))
    assert played_from(page, time.click) == pytest.approx(start, abs=0.01)
    page.click("#transcribe-stop")
    wait_for(page, "stopped")
    so_far = shown_text(page)

    # Runs take turns, so neither this one nor a second goes on if the next has its text after so little work.
    before = psutil.Process(server.pid).cpu_times().user
    other_client.predict(gradio_client.handle_file(SAMPLES / "yes.wav"), api_name="/transcribe")
    assert psutil.Process(server.pid).cpu_times().user - before < 5
    wait_for_answers(page)
    expect(status(page)).to_have_text("Stopped.")
    assert shown_text(page) == so_far and "lighthouse" in so_far
    correct(page, 0, "The start.")
    assert words(download(page, "txt")[1]) == words(shown_text(page))
    assert "ended early" in download(page, "json")[1]

    run(page, until="running")
    clear(page)
    expect(page.locator("iframe, .ws-line")).to_have_count(0)


def test_visitors_wait_in_turn(visit, long_file):
    first, second, third = visit(is_alone=True), visit(), visit()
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

    record(page, seconds=3)
    page.click("#transcribe-stop")
    whole = transcribed_seconds()
    page.locator("#recorder").get_by_label("Trim audio to selection").click()
    page.locator("#recorder").get_by_role("button", name="Trim", exact=True).click()
    trimmed = transcribed_seconds()
    assert trimmed < whole - 1

    page.locator("#recorder").get_by_label("Clear").click()
    wait_for(page, "empty")
    record(page, seconds=trimmed + 2)
    page.click("#transcribe-stop")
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
    upload(page, SAMPLES / "yes.wav")
    run(page, "live", until="failed")
    expect(status(page, "live")).to_contain_text("Allow it in the site's settings")
    expect(page.locator("#live")).to_be_enabled()


def test_a_refused_file_keeps_its_reason_and_the_next_one_works(page, tmp_path):
    (tmp_path / "broken.mp3").write_text("not a song")
    (tmp_path / "huge.wav").write_bytes(bytes(21 * 2**20))
    for name, reason in (("broken.mp3", "it is not audio"), ("huge.wav", "limit of 20 MB")):
        upload(page, tmp_path / name, then="failed")
        wait_for_answers(page)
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
    choose(page, "Draft length", "3")
    run(page, "compare")
    expect(page.locator("#compare-result")).to_contain_text("✓ identical")
    assert words(page.locator(".ws-tokens").inner_text()) == words(shown_text(page))
    assert page.locator(".ws-tokens .ws-drafted").count() > 1 and page.locator(".ws-tokens .ws-corrected").count() > 1
    expect(page.locator(".ws-positions .ws-bar")).to_have_count(3)

    open_tab(page, "transcribe")
    upload(page, SAMPLES / "hello.wav")
    open_tab(page, "compare")
    choose(page, "Draft", "base")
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


@in_both_themes
def test_a_loss_and_a_difference_do_not_look_like_a_win(page):
    """The figures are made up: a test cannot count on a time."""
    from whisper_spec.web.comparison import Comparison
    from whisper_spec.web.comparison_view import comparison

    result = page.locator("#compare-result")

    def show(drafted_seconds, difference):
        plain, drafted = (Stats(seconds=seconds, verify_seconds=seconds) for seconds in (2, drafted_seconds))
        html = comparison(Comparison([plain], [drafted], difference, []))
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


@in_both_themes
def test_live_text_is_grey_until_it_is_final(page, theme):
    run(page, "live", until="running")
    expect(page.locator("#live-note")).to_contain_text(re.compile(r"Lag: \d+\.\d s"))
    grey = page.wait_for_function(
        "[...document.querySelectorAll('.ws-partial')].map(partial => getComputedStyle(partial).color)[0]"
    ).json_value()
    wait_for_text(page, "#live-result", "small model")
    assert colour(lines_so_far(page, "live").first) != grey
    page.click("#live-stop")
    wait_for(page, "done", "live")
    expect(page.locator(".ws-partial")).to_have_count(0)
    assert colour(lines(page, "live").first) == {"light": "rgb(0, 0, 0)", "dark": "rgb(255, 255, 255)"}[theme]
    assert words(download(page, "txt", "live")[1]) == words(shown_text(page, "live"))

    run(page, "live", until="running")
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
        expect(status(page, tab)).to_be_in_viewport(ratio=1)
        expect(page.locator(f"#{tab}-result").locator("iframe, .ws-runs").first).to_be_in_viewport()
    assert editor(page).locator("html").evaluate("frame => frame.scrollWidth <= frame.clientWidth")
    for cell in page.locator(".ws-runs td").all():
        expect(cell).to_be_visible()
        assert cell.evaluate(
            "e => e.getBoundingClientRect().right <= e.closest('.block').getBoundingClientRect().right"
        )
    page.locator(".ws-positions").scroll_into_view_if_needed()
    expect(page.locator("#ws-player")).to_be_in_viewport(ratio=1)
    open_tab(page, "live")
    expect(page.locator("#recording")).to_be_hidden()


def test_each_comparison_keeps_a_row_and_shows_the_wrong_guesses(page):
    upload(page, SAMPLES / "german.flac")
    open_tab(page, "compare")
    for length in ("1", "8"):
        choose(page, "Draft length", length)
        run(page, "compare")
        expect(page.locator(".ws-runs tr").last).to_contain_text(f"tiny{length}")
    rows = [row.split("\t") for row in page.locator(".ws-runs tr").all_inner_texts()[1:]]
    assert [row[:2] for row in rows] == [["tiny", "1"], ["tiny", "8"]]
    (_, few), (_, many) = (map(int, row[5].split(" of ")) for row in rows)
    assert all(re.fullmatch(r"\d\.\d\d× (faster|slower)|about even", row[2]) for row in rows)
    assert few < many
    expect(page.locator(".ws-legend").first).to_contain_text("draft's encoder")
    guess = page.locator(".ws-tokens .ws-corrected").first
    assert guess.evaluate("e => getComputedStyle(e, '::before').content") == f'"{guess.get_attribute("data-guess")}"'

    stale = page.get_by_text("The settings have changed")
    expect(stale).to_have_count(0)
    choose(page, "Draft length", "1")
    expect(stale).to_be_visible()
    expect(page.locator(".ws-stale")).to_have_count(0)
    choose(page, "Language", "German")
    expect(page.locator(".ws-stale")).to_have_text(["with another language"] * 2)
    run(page, "compare")
    expect(page.locator(".ws-tokens .ws-unasked").first).to_be_visible()
    page.get_by_role("button", name="yes.wav").click()
    expect(page.locator(".ws-runs")).to_have_count(0)


def test_wrong_guesses_in_japanese_are_whole_characters(page):
    clips = corpus("commonvoice-ja")[:3]
    choose(page, "Language", "Japanese")
    guesses = []
    for clip in clips:
        open_tab(page, "transcribe")
        upload(page, clip["audio"])
        run(page, "compare")
        guesses += page.locator(".ws-tokens [data-guess]").evaluate_all("all => all.map((each) => each.dataset.guess)")
    assert len(guesses) > 5 and "\ufffd" not in "".join(guesses)


def test_a_click_plays_from_its_word_and_edits_nothing(page):
    upload(page, SAMPLES / "hello.wav")
    for tab in ("transcribe", "align"):
        open_tab(page, tab)
        if tab == "align":
            page.get_by_label("Script").fill(sample_text("hello.wav"))
        run(page, tab)
        text = shown_text(page, tab)
        (segment, *_) = json.loads(download(page, "json", tab)[1])["segments"]
        for word in (segment["words"][6], segment["words"][3]):
            shown = lines(page, tab).get_by_text(word["word"].strip(), exact=True).first
            assert played_from(page, shown.click) == pytest.approx(word["start"], abs=0.1)
        page.keyboard.press("Space")
        assert page.evaluate("document.getElementById('ws-player').paused") and shown_text(page, tab) == text

    correct(page, 0, text.replace("guesses", "tries"), "align")
    retyped = lines(page, "align").locator("[data-start]", has_text="tries")
    assert played_from(page, retyped.click) == pytest.approx(segment["words"][3]["start"], abs=0.1)


def test_a_script_is_read_as_a_file_is_and_its_differences_are_in_place(visit):
    page = visit(viewport=PHONE)
    upload(page, SAMPLES / "interview.mp3")
    open_tab(page, "align")
    for script, cause in [
        (sample_text("lighthouse.mp3"), "does not match the recording"),
        ("[Script Info]\nTitle: Talk\n", "The script is SubStation Alpha"),
        ('{"title": "Talk"}', "The script is not a JSON transcript"),
    ]:
        page.get_by_label("Script").fill(script)
        run(page, "align", until="failed")
        expect(status(page, "align")).to_contain_text(cause)
        expect(page.locator(".ws-downloads")).to_have_count(0)

    first, _, third, *others = sample_text("interview.mp3").splitlines()
    unspoken = "Nobody ever mentions the seven purple elephants."
    page.get_by_label("Script").fill(json.dumps({"text": " ".join([first, third, *others[:1], unspoken, *others[1:]])}))
    run(page, "align")
    rows = editor(page, "align").locator("main > *").all_text_contents()
    gap = next(index for index, row in enumerate(rows) if "Not in the script" in row)
    assert "baking" in rows[gap - 1] and "harbor" in rows[gap] and "hardest" in rows[gap + 1]
    expect(editor(page, "align").locator(".unheard")).to_have_text(unspoken.split())
    time = editor(page, "align").locator(".note .time")
    time.scroll_into_view_if_needed()
    assert time.bounding_box()["height"] < 30

    stale = page.get_by_text("The script has changed")
    expect(stale).to_be_hidden()
    script = page.get_by_label("Script").input_value()
    page.get_by_label("Script").press("x")
    expect(stale).to_be_visible()
    page.reload()
    expect(stale).to_be_visible()
    page.get_by_label("Script").fill(script)
    expect(stale).to_be_hidden()


def test_speakers_are_named_by_typing_and_downloaded(visit, voice_model):
    with running_demo("tiny", "none", "--padding", "table", "--speaker-model", voice_model) as demo:
        page = visit(url=demo.url)
        expect(page.get_by_text("not at hand")).to_have_count(0)
        upload(page, SAMPLES / "interview.mp3")
        expect(page.get_by_label("Number of speakers")).to_be_hidden()
        page.get_by_label("Label speakers").check()
        for number, n_found in (("1", 1), ("Detect", 2)):
            choose(page, "Number of speakers", number)
            run(page)
            names = editor(page).get_by_label("Name of speaker")
            expect(names).to_have_count(n_found)
        names.last.click()
        page.keyboard.type("<i>Baker</i>")
        name, html = download(page, "html")
        assert name == "interview.mp3.html" and "&lt;i&gt;Baker&lt;/i&gt;</b>" in html and "Speaker 2" not in html
        page.reload()
        expect(editor(page).locator("option:checked").last).to_have_text("<i>Baker</i>")


def test_the_player_plays_what_was_transcribed_and_no_flag_is_named(page, tmp_path):
    short, long = sample("yes.wav"), sample("hello.wav")
    stale = bytearray((SAMPLES / "hello.wav").read_bytes())
    stale[stale.index(b"data") + 4 : stale.index(b"data") + 8] = (64_000).to_bytes(4, "little")
    (tmp_path / "stale.wav").write_bytes(stale)
    tracks = write_media(tmp_path / "tracks.mkv", [[(0, long)], [(0, short)]], "flac")
    for path in (tmp_path / "stale.wav", tracks):
        upload(page, path)
        run(page)
        expect(page.locator("#ws-player")).to_have_attribute("src", re.compile("playable"))
        assert player_seconds(page) == pytest.approx(len(long) / RATE, abs=0.1)
    expect(status(page).locator(".ws-warning")).to_have_text("tracks.mkv: There are 2 audio tracks. Using track 0.")
    upload(page, SAMPLES / "lighthouse.mp3")
    run(page)
    expect(page.locator("#ws-player")).to_have_attribute("src", re.compile("lighthouse"))


def test_the_text_follows_new_lines_until_the_reader_scrolls_up(page, long_file):
    def wait_for_more_lines():
        expect(lines_so_far(page).nth(lines_so_far(page).count() + 3)).to_be_attached()

    page.set_viewport_size({"width": 1000, "height": 600})
    box = page.locator("#transcribe-result .ws-lines")
    upload(page, long_file)
    run(page, until="running")
    expect(lines_so_far(page).nth(20)).to_be_attached()
    assert box.evaluate("e => e.scrollTop > 0 && e.scrollTop + e.clientHeight >= e.scrollHeight - 8")
    box.evaluate("e => e.scrollTop = 40")
    wait_for_more_lines()
    assert box.evaluate("e => e.scrollTop") == 40
    page.click("#transcribe-stop")
    wait_for(page, "stopped")


def test_the_recorders_x_stops_a_take_and_keeps_it(page):
    record(page, seconds=1)
    page.locator("#recorder").get_by_label("Clear").click()
    expect(status(page)).to_have_text("audio.wav is ready.")
