import openai
import pytest
from openai.types.audio import TranscriptionDiarized

from tests.server.serving import serving
from tests.support.speech import SAMPLES

pytestmark = pytest.mark.slow


def diarize(client, **fields):
    fields = {"response_format": "diarized_json", "chunking_strategy": "auto"} | fields
    return client.audio.transcriptions.with_raw_response.create(
        model="gpt-4o-transcribe-diarize", file=SAMPLES / "interview.mp3", **fields
    )


def test_openais_client_gets_speakers(voice_model):
    with serving("--speaker-model", voice_model) as (_, client):
        answer = TranscriptionDiarized.model_validate_json(diarize(client).text)
        assert list(dict.fromkeys(segment.speaker for segment in answer.segments)) == ["A", "B"]
        assert " ".join(segment.text for segment in answer.segments) == answer.text

        alone = diarize(client, extra_body={"num_speakers": 1}).parse()
        assert {segment.speaker for segment in alone.segments} == {"A"}
        assert "<v Speaker 2>" in diarize(client, response_format="vtt", extra_body={"diarize": True}).text

        for fields, cause in [({"stream": True}, "whole recording"), ({"extra_body": {"num_speakers": "few"}}, "few")]:
            with pytest.raises(openai.BadRequestError, match=cause):
                diarize(client, **fields)


def test_a_server_without_its_voice_model_says_so_and_goes_on(tmp_path):
    from huggingface_hub import snapshot_download

    tiny = snapshot_download("openai/whisper-tiny", local_files_only=True, allow_patterns="config.json")
    with serving(model=tiny, environment={"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path)}) as (_, client):
        with pytest.raises(openai.BadRequestError) as caught:
            diarize(client)
        assert caught.value.code == "speaker_model_unavailable"
        assert "bread" in diarize(client, response_format="text").text
