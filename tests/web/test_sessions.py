"""How long the demo keeps a visit, and its sound."""

import numpy as np
import pytest

pytest.importorskip("gradio", reason="needs the demo extra")


def test_a_visit_outlives_its_connection_and_goes_with_its_files_when_idle(tmp_path):
    from whisper_spec.web.run_queue import RunQueue
    from whisper_spec.web.sessions import KEEP_SECONDS, Sessions

    sessions = Sessions(tmp_path, RunQueue())
    folder = sessions.open("key").visit.new_folder()
    sessions.open("key").page("page")
    last_seen = sessions.open("key").last_seen
    sessions.disconnect("page")
    sessions.sweep(last_seen + KEEP_SECONDS - 1)
    assert folder.exists()
    sessions.sweep(last_seen + KEEP_SECONDS + 1)
    assert not folder.exists() and "restarted" in sessions.open("key").visit.notice


@pytest.mark.parametrize(
    ("page_id", "seconds_later", "is_stopped"), [("page", 0.1, True), ("page", 8, False), ("reloaded", 0.1, False)]
)
def test_a_closed_pages_last_event_is_not_taken_for_its_return(
    tmp_path, monkeypatch, page_id, seconds_later, is_stopped
):
    from whisper_spec.web.run import Run, State
    from whisper_spec.web.run_queue import RunQueue
    from whisper_spec.web.sessions import GRACE_SECONDS, Sessions

    now = 100.0
    monkeypatch.setattr("whisper_spec.web.sessions.monotonic", lambda: now)
    monkeypatch.setattr(Sessions, "_sweep_forever", lambda _: None)
    queue = RunQueue()
    monkeypatch.setattr(queue, "has_others_waiting", lambda _: True)
    sessions = Sessions(tmp_path, queue)
    sessions.open("key").page("page")
    run = sessions.open("key").visit.runs["transcribe"] = Run(lambda _: None)
    sessions.disconnect("page")
    now += seconds_later
    sessions.open("key").page(page_id)
    sessions.sweep(now + GRACE_SECONDS + 1)
    assert (run.state is State.STOPPED) == is_stopped


def test_an_upload_that_has_expired_is_no_longer_shown(tmp_path):
    from whisper_spec.web.run_queue import RunQueue
    from whisper_spec.web.sessions import Sessions
    from whisper_spec.web.visit import Source

    sessions = Sessions(tmp_path, RunQueue())
    sessions.open("key").visit.choose(Source(tmp_path / "gone.wav", is_take=False))
    visit = sessions.open("key").visit
    assert visit.source is None and "gone.wav has been deleted" in visit.notice


def test_live_sound_keeps_its_place_through_repeats_and_a_reload():
    from whisper_spec.web.live import MicrophoneFeed

    def put(started_at, first_sample, values):
        feed.put(np.array(values, "<i2").tobytes(), 2, started_at, first_sample)

    warnings = []
    feed = MicrophoneFeed(warnings.append)
    put(100.0, 0, [1, 2])
    put(100.0, 0, [1, 2, 3, 4])  # the answer to the first was lost
    put(104.0, 0, [9, 10])
    put(9e9, 0, [11])
    assert np.concatenate([chunk.samples for chunk in feed.chunks()]).tolist() == [1, 2, 3, 4, 0, 0, 0, 0, 9, 10]
    assert warnings == ["No sound arrived from 0:02 to 0:04, while the page was away.", "No sound arrived after 0:05."]
