import pytest

from tests.support.checkpoints import copy_checkpoint
from whisper_spec.backends.network.layers import Decoder
from whisper_spec.options import DecodeOptions, ModelOptions
from whisper_spec.pipeline.engine import Engine
from whisper_spec.server.service import Service
from whisper_spec.web.comparison import load_drafts


def start_server(model_options):
    service = Service(model_options, DecodeOptions())
    service.stop()
    return service.engine


def start_demo(model_options):
    engine = Engine.load(model_options, DecodeOptions())
    load_drafts(engine, DecodeOptions(), ())
    return engine


@pytest.mark.filterwarnings("error::whisper_spec.WhisperSpecWarning")
@pytest.mark.parametrize("start", [start_server, start_demo])
def test_the_warm_up_runs_the_target_and_every_draft(monkeypatch, tmp_path, start):
    english_draft = str(copy_checkpoint("tiny", tmp_path / "english"))
    monkeypatch.setattr(
        "whisper_spec.families.whisper.family.Whisper.automatic_drafts",
        lambda _, language, task: [english_draft if language == "en" else "tiny"],
    )
    decoders_run = set()
    states = Decoder.states

    def recorded_states(decoder, *arguments):
        decoders_run.add(id(decoder))
        return states(decoder, *arguments)

    monkeypatch.setattr(Decoder, "states", recorded_states)
    pair = start(ModelOptions("tiny", "auto", "cpu")).models
    models = [pair.target, pair.draft_for("en", "transcribe"), pair.draft_for("fr", "transcribe")]
    assert decoders_run == {id(model.network.decoder) for model in models}
    assert len(decoders_run) == 3
