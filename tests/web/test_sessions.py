"""How long the demo keeps a visit."""

import pytest

pytest.importorskip("gradio", reason="needs the demo extra")


def test_a_visit_outlives_its_connection_and_goes_with_its_files_when_idle(tmp_path):
    from whisper_spec.web.sessions import KEEP_SECONDS, Sessions

    sessions = Sessions(tmp_path)
    folder = sessions.open("page").visit.new_folder()
    last_seen = sessions.open("page").last_seen
    sessions.disconnect("page")
    sessions.forget_idle(last_seen + KEEP_SECONDS - 1)
    assert folder.exists()
    sessions.forget_idle(last_seen + KEEP_SECONDS + 1)
    assert not folder.exists()
