"""How long the demo keeps a visit."""

import pytest

pytest.importorskip("gradio", reason="needs the demo extra")


def test_a_visit_outlives_its_connection_and_goes_with_its_files_when_idle(tmp_path):
    from whisper_spec.web.run_queue import RunQueue
    from whisper_spec.web.sessions import KEEP_SECONDS, Sessions

    sessions = Sessions(tmp_path, RunQueue())
    folder = sessions.open("key").visit.new_folder()
    last_seen = sessions.open("key").last_seen
    sessions.sweep(last_seen + KEEP_SECONDS - 1)
    assert folder.exists()
    sessions.sweep(last_seen + KEEP_SECONDS + 1)
    assert not folder.exists() and sessions.open("key").visit.was_lost


@pytest.mark.parametrize(("tab", "is_stopped"), [("transcribe", True), ("live", False)])
def test_others_do_not_wait_for_the_file_of_a_visitor_who_has_left(tmp_path, monkeypatch, tab, is_stopped):
    from whisper_spec.web.run import Run, State
    from whisper_spec.web.run_queue import RunQueue
    from whisper_spec.web.sessions import GRACE_SECONDS, Sessions
    from whisper_spec.web.visit import Tab

    queue = RunQueue()
    monkeypatch.setattr(queue, "has_others_waiting", lambda _: True)
    sessions = Sessions(tmp_path, queue)
    session = sessions.open("key")
    run = session.visit.runs[Tab(tab)] = Run(lambda _: None)
    sessions.sweep(session.last_seen + GRACE_SECONDS - 1)
    assert run.is_busy
    sessions.sweep(session.last_seen + GRACE_SECONDS + 1)
    assert (run.state is State.STOPPED) == is_stopped


def test_an_upload_that_has_expired_is_no_longer_shown(tmp_path):
    from whisper_spec.web.run_queue import RunQueue
    from whisper_spec.web.sessions import Sessions
    from whisper_spec.web.visit import Source

    sessions = Sessions(tmp_path, RunQueue())
    sessions.open("key").visit.choose(Source(tmp_path / "gone.wav", is_take=False))
    visit = sessions.open("key").visit
    visit.drop_expired_source()
    assert visit.source is None and "gone.wav has been deleted" in visit.notice
