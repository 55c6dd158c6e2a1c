"""The Live tab, with the network cut, stalled and slowed. The microphone says one sentence again and again."""

import json
import re
from functools import partial

import numpy as np
import pytest

from tests.support.browser import PHONE, expect
from tests.support.speech import RATE, SAMPLES, sample, words
from tests.web.driving import (
    download,
    lines,
    notice_break,
    open_tab,
    run,
    shown_text,
    status,
    upload,
    wait_for,
    wait_for_text,
)

pytest.importorskip("gradio", reason="needs the demo extra")
pytestmark = pytest.mark.slow

TURN_SECONDS = 1.5 + len(sample("hello.wav")) / RATE  # from one start of the sentence to the next
WATCH_MICROPHONE = """
    window.streams = [];
    const ask = navigator.mediaDevices.getUserMedia.bind(navigator.mediaDevices);
    navigator.mediaDevices.getUserMedia = async (constraints) => streams[streams.push(await ask(constraints)) - 1];
"""


def listen(page):
    run(page, "live", until="running")


def captured_seconds(page):
    return page.evaluate("JSON.parse(sessionStorage.dictation).nSamples") / RATE


def speak_until(page, seconds):
    page.wait_for_function(f"JSON.parse(sessionStorage.dictation ?? '{{}}').nSamples > {seconds * RATE}")


def shown_lag(page):
    return float(re.search(r"([\d.]+) s", page.locator("#live-note").inner_text())[1])


def stop(page):
    page.click("#live-stop")
    expect(page.locator("#live-stop")).to_be_disabled()


def result(page):
    wait_for(page, "done", "live")
    expect(page.locator("#live")).to_be_enabled()
    assert page.evaluate("caches.keys()") == []
    return json.loads(download(page, "json", "live")[1])


def dictate(page):
    listen(page)
    wait_for_text(page, "#live-result", "small model")
    stop(page)
    return result(page)["text"]


@pytest.mark.parametrize("is_stored", [True, False])
def test_what_was_said_offline_outlasts_stop_and_a_reload_or_its_hole_is_marked(visit, link, is_stored):
    page = visit(url=link.url)
    if not is_stored:
        page.evaluate("() => { Cache.prototype.put = () => Promise.reject(new Error('full')); }")
    listen(page)
    speak_until(page, TURN_SECONDS + 0.5)
    link.cut()
    speak_until(page, 2 * TURN_SECONDS + 0.5)
    stop(page)
    expect(page.locator("#live-note")).to_contain_text("No connection. Stopped")
    seconds = captured_seconds(page)
    page.wait_for_timeout(500)  # for the last piece to be stored
    page.goto("about:blank")
    link.mend()
    page.go_back()

    stored = result(page)
    assert stored["duration"] == pytest.approx(seconds)
    assert stored["text"].count("checks them all") == 1 + is_stored
    assert len(stored["warnings"]) == (not is_stored)
    for hole in stored["warnings"]:
        span = re.fullmatch(r"The sound from (0:\d\d to 0:\d\d) was lost\.", hole)[1]
        for text in (shown_text(page, "live"), *(download(page, name, "live")[1] for name in ("txt", "srt"))):
            assert f"[Sound lost, {span}]" in text


def test_a_long_break_frees_the_worker_and_loses_nothing(visit, link):
    page, other = visit(url=link.url, viewport=PHONE), visit()
    upload(other, SAMPLES / "yes.wav")
    listen(page)
    speak_until(page, 3)  # in the middle of the sentence
    with link.broken():
        expect(page.locator("#live-note")).to_contain_text("No connection. The microphone is still on")
        expect(page.get_by_text("Listening")).to_have_count(0)
        banner_height = page.evaluate("parseFloat(getComputedStyle(document.body, '::before').height) + 10")
        assert page.locator("#live-stop").bounding_box()["y"] >= banner_height
        run(other)
        speak_until(page, 2 * TURN_SECONDS)
        assert shown_lag(page) > TURN_SECONDS
    expect(page.locator("#live-note")).to_contain_text("Listening")
    stop(page)
    stored = result(page)
    assert stored["text"].count("guesses the next few words") >= 2 and "lost" not in stored["text"]


def test_a_device_that_sleeps_leaves_a_marked_hole(page):
    page.evaluate("""() => {
        const resume = AudioContext.prototype.resume;
        AudioContext.prototype.resume = function () { return resume.call((window.context = this)); };
    }""")
    listen(page)
    page.evaluate("context.suspend()")
    page.request_gc()  # a suspended context does not keep its nodes
    page.wait_for_timeout(3000)
    page.evaluate("context.resume()")
    speak_until(page, captured_seconds(page) + 4)
    page.evaluate("context.suspend()")
    page.wait_for_timeout(3000)
    stop(page)
    holes = [segment for segment in result(page)["segments"] if "Sound lost" in segment["text"]]
    assert sum(hole["end"] - hole["start"] > 2.9 for hole in holes) >= 2


def test_a_connection_that_goes_silent_is_replaced(visit, link):
    page = visit(url=link.url)
    listen(page)
    link.stall()
    speak_until(page, TURN_SECONDS)
    stop(page)
    assert "checks them all" in result(page)["text"]


def test_listen_works_offline_and_while_another_visitors_run_goes(visit, link, long_file):
    page, other = visit(url=link.url), visit()
    upload(other, long_file)
    run(other, until="running")
    open_tab(page, "live")
    with link.broken():
        notice_break(page)
        page.click("#live")
        speak_until(page, TURN_SECONDS)
        stop(page)
    wait_for(page, "waiting", "live")
    other.click("#transcribe-stop")
    assert "checks them all" in result(page)["text"]


def test_the_sound_fits_a_slow_uplink_and_the_lag_on_a_slower_is_true(visit, link):
    page = visit(url=link.url)
    link.uplink_bits = 500_000
    listen(page)
    n_bytes, seconds = link.n_bytes_up, captured_seconds(page)
    speak_until(page, seconds + 5)
    assert 8 * (link.n_bytes_up - n_bytes) / (captured_seconds(page) - seconds) < 400_000

    link.uplink_bits = 60_000
    n_bytes, seconds = link.n_bytes_up, captured_seconds(page)
    speak_until(page, seconds + 8)
    unsent_seconds = captured_seconds(page) - seconds - (link.n_bytes_up - n_bytes) / (2 * RATE)
    assert shown_lag(page) > unsent_seconds - 1 > 3
    stop(page)
    expect(page.locator("#live-note")).to_contain_text("Stopped. The last")
    wait_for(page, "running", "live")
    link.uplink_bits = None
    assert result(page)["duration"] > seconds + 8


def test_only_listen_opens_the_microphone(visit):
    page = visit(is_alone=True)
    page.context.add_init_script(WATCH_MICROPHONE)
    listen(page)
    with page.expect_popup() as opened:
        page.evaluate("void window.open(location.href)")
    wait_for(opened.value, "running", "live")
    speak_until(page, captured_seconds(page) + TURN_SECONDS)
    wait_for(page, "running", "live")
    assert opened.value.evaluate("streams.length") == 0

    page.once("dialog", lambda dialog: dialog.accept())
    with page.expect_event("dialog"):
        page.reload()
    assert "checks them all" in result(page)["text"]
    expect(status(page, "live")).to_contain_text("which turned the microphone off")
    assert page.evaluate("streams.length") == 0


def test_a_microphone_that_ends_keeps_its_text_and_frees_the_worker(page):
    page.evaluate(f"() => {{ {WATCH_MICROPHONE} }}")
    listen(page)
    wait_for_text(page, "#live-result", "next few")
    page.evaluate("streams[0].getAudioTracks()[0].dispatchEvent(new Event('ended'))")
    assert "model guesses" in result(page)["text"]
    expect(status(page, "live")).to_contain_text("The microphone stopped")


def test_the_microphone_opens_only_when_its_first_words_can_be_kept_and_stop_closes_it(page):
    page.evaluate(f"""() => {{
        {WATCH_MICROPHONE}
        const load = AudioWorklet.prototype.addModule;
        AudioWorklet.prototype.addModule = async function (address) {{
            await load.call(this, address);
            await new Promise((go) => setTimeout(go, 500));
            window.nStreamsBefore = streams.length;
        }};
    }}""")
    dictate(page)
    assert page.evaluate("[nStreamsBefore, streams[0].active]") == [0, False]


def test_neither_a_microphone_that_fails_nor_another_dictation_erases_one(page):
    text = dictate(page)
    page.context.clear_permissions()
    page.click("#live")
    expect(status(page, "live")).to_contain_text("The microphone was refused")
    assert words(shown_text(page, "live")) == words(text)

    page.context.grant_permissions(["microphone"])
    listen(page)
    stop(page)
    wait_for(page, "done", "live")
    page.locator(".ws-aside", has_text="Your dictation").get_by_role("button").click()
    expect(lines(page, "live").first).to_contain_text("small model")
    assert words(download(page, "txt", "live")[1]) == words(text)


def test_tones_reach_the_server_at_their_pitch_and_those_too_high_do_not(page):
    page.evaluate("""() => {
        navigator.mediaDevices.getUserMedia = async () => {
            const context = new AudioContext();
            const output = context.createMediaStreamDestination();
            for (const frequency of [3000, 11000]) {
                const tone = new OscillatorNode(context, { frequency });
                tone.connect(new GainNode(context, { gain: 0.4 })).connect(output);
                tone.start();
            }
            return output.stream;
        };
    }""")
    listen(page)
    speak_until(page, 2)
    read = """async () => {
        const pieces = await (await caches.open((await caches.keys())[0])).matchAll();
        return [...new Int16Array(await pieces[4].arrayBuffer())];
    }"""
    samples = np.array(page.evaluate(read)) / 32768
    stop(page)
    window = np.hanning(len(samples))
    phases = 2j * np.pi * np.arange(len(samples)) / RATE
    heard, folded = (2 * abs(np.sum(samples * window * np.exp(phases * hz))) / window.sum() for hz in (3000, 5000))
    assert heard == pytest.approx(0.4, abs=0.05) and folded < 0.02
    wait_for(page, "done", "live")


def test_sound_keeps_its_place_through_repeats_and_holes_up_to_the_limit(base, monkeypatch):
    from whisper_spec.options import DecodeOptions
    from whisper_spec.web import live
    from whisper_spec.web.run_queue import RunQueue

    speech = (sample("hello.wav") * 32767).astype(np.int16)
    monkeypatch.setattr(live, "MAX_SAMPLES", 20 * RATE)
    queue = RunQueue()
    dictation = live.Dictation("token", base._engine, queue, DecodeOptions(), {"language": "en"})
    dictation.put(0, speech[:RATE])
    dictation.put(0, speech)  # the answer to the first was lost
    dictation.put(10 * RATE, speech)
    dictation.put(10**12, speech)
    queue.submit(dictation.run)
    assert dictation.run.ended.wait(120)
    transcript = dictation.run.transcript
    assert re.sub(r"A small.*?once\.", "Said.", transcript.text).count("Said. [Sound lost,") == 2
    (_, second) = (segment for segment in transcript.segments if "A small" in segment.text)
    assert second.start == pytest.approx(10, abs=0.5) and transcript.duration == 20
    assert "listens for up to 10 minutes" in transcript.warnings[-1]


def test_a_dictation_waits_for_room_in_the_queue_and_one_that_was_left_starts_again(base, tmp_path, monkeypatch):
    from whisper_spec.options import DecodeOptions
    from whisper_spec.web import live, run_queue, sessions
    from whisper_spec.web.actions import Actions

    queue = run_queue.RunQueue()
    visits = sessions.Sessions(tmp_path, queue)
    session = visits.open("key")
    start = partial(Actions({"": base._engine}, DecodeOptions(), queue, 1).listen, session.visit, "token")
    with monkeypatch.context() as patch:
        patch.setattr(run_queue, "MAX_WAITING", 0)
        assert not start("en", "transcribe", "") and not session.visit.runs

    monkeypatch.setattr(live, "_PATIENT_SECONDS", 0)
    assert start("en", "transcribe", "")
    left = session.visit.dictation
    queue.submit(behind := run_queue.Run(lambda run: run.stop()))
    assert behind.ended.wait(120) and left.run.is_busy
    visits.sweep(session.last_seen + sessions.PARKED_SECONDS + 1)
    assert not left.run.is_busy and left._parked_session is None
    assert start("en", "transcribe", "") and session.visit.dictation is not left
    session.visit.stop(is_dictating=False)
    assert session.visit.dictation.run.ended.wait(120)
