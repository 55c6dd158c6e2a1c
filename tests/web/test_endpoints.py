"""The demo's API, and its HTML."""

import pytest

from tests.support.layouts import moonshine_folder
from tests.support.speech import SAMPLES, sample_text, wer
from tests.web.hosting import HASTY_DEMO, running_demo

gradio_client = pytest.importorskip("gradio_client", reason="needs the demo extra")


@pytest.mark.slow
def test_two_clients_each_get_their_own_text_and_a_wrong_option_its_reason(server):
    names = ("hello.wav", "weather.flac")
    clients = [gradio_client.Client(server.url, verbose=False, analytics_enabled=False) for _ in names]
    jobs = [
        client.submit(gradio_client.handle_file(SAMPLES / name), "en", "transcribe", "", api_name="/transcribe")
        for client, name in zip(clients, names, strict=True)
    ]
    for job, name in zip(jobs, names, strict=True):
        status, segments, files, text = job.result(timeout=90)
        assert name in status and "ws-segments" in segments and len(files) == 5
        assert wer(sample_text(name), text) < 0.1

    clip = gradio_client.handle_file(SAMPLES / "yes.wav")
    with pytest.raises(gradio_client.exceptions.AppError, match="task must be one of"):
        clients[0].predict(clip, task=None, api_name="/transcribe")


@pytest.mark.slow
def test_the_demo_transcribes_and_compares_with_a_moonshine_checkpoint(tmp_path):
    target, draft = moonshine_folder(tmp_path / "target"), moonshine_folder(tmp_path / "draft", noise=0.03)
    with running_demo(target, draft, program=HASTY_DEMO) as demo:
        client = gradio_client.Client(demo.url, verbose=False, analytics_enabled=False)
        clip = gradio_client.handle_file(SAMPLES / "hello.wav")
        *_, files, text = client.predict(clip, api_name="/transcribe")
        assert len(files) == 5 and text.startswith("w")
        assert "✓ identical" in client.predict(clip, api_name="/compare")


def test_a_typed_glossary_is_read_like_a_file(tmp_path):
    from whisper_spec.families.glossary import read_glossary
    from whisper_spec.options import DecodeOptions
    from whisper_spec.web.jobs import chosen_options

    text = "# Products\n- Kubernetes\n\n- gRPC  # not GRPC\n"
    (tmp_path / "terms.txt").write_text(text, encoding="utf-8")
    typed = DecodeOptions(**chosen_options("en", "transcribe", text))
    assert read_glossary(typed) == read_glossary(DecodeOptions(glossary=tmp_path / "terms.txt"))


def test_text_and_names_stay_text():
    from pathlib import Path

    from whisper_spec import Segment, Word
    from whisper_spec.alignment.aligner import Gap
    from whisper_spec.web import views
    from whisper_spec.web.run import Run, State
    from whisper_spec.web.visit import SetAside, Source, Tab

    markup = '"><img src=x onerror=alert(1)>'
    segments = [Segment(0, 0, 0, 1, markup, [], 0, 0, 0, 0, [Word(markup, 0, 1, 1)], speaker=markup)]
    run = Run(print, Path(markup), segments=segments, partial_text=markup, gaps=[Gap(0, 1, markup)])
    run.script = run.download_stem = markup
    shown = [
        views.segment_list(segments),
        views.lines_so_far(run),
        views.editor(run, markup),
        views.set_aside({1: SetAside(None, {Tab.LIVE: run})}, can_bring_back=True),
        views.status(State.DONE, markup, [markup]),
        views.player(Source(Path(markup), is_take=False)),
    ]
    assert "<img" not in "".join(shown)
