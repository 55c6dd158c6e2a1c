import numpy as np
import pytest
import torch

from tests.support.moonshine import END_TOKEN, moonshine_folder, random_moonshine
from tests.support.speech import RATE, sample, tokens
from whisper_spec import Transcriber
from whisper_spec.errors import OptionError

pytestmark = pytest.mark.filterwarnings("ignore:.*token limit")


def generated(audio):
    max_length = int(len(audio) / RATE * 6.5) + 4
    ids = random_moonshine().generate(torch.tensor(audio)[None], max_length=max_length)
    return [token for token in ids[0, 1:].tolist() if token != END_TOKEN]


def test_drafted_clips_of_different_lengths_give_generates_tokens(tmp_path):
    target = moonshine_folder(tmp_path / "target")
    draft = moonshine_folder(tmp_path / "draft", noise=0.03)
    transcriber = Transcriber(target, draft, "always", device="cpu", vad=False)
    hello = sample("hello.wav")
    for audio in (hello, hello[: 3 * RATE], np.tile(hello, 2)):
        transcript = transcriber.transcribe(audio)
        expected = generated(audio)
        assert tokens(transcript) == expected
        assert transcript.text == " ".join(f"w{token}" for token in expected)
        assert transcript.stats.accepted > 0
    assert (transcript.stats.backend, transcript.stats.precision) == ("transformers", "float32")


@pytest.mark.parametrize(("name", "language"), [("moonshine-tiny", "en"), ("moonshine-tiny-ja", "ja")])
def test_moonshine_labels_its_own_language_and_refuses_another(tmp_path, name, language):
    folder = moonshine_folder(tmp_path / name)
    with pytest.raises(OptionError, match=r"knows only \w+, not de"):
        Transcriber(folder, device="cpu", language="de")

    transcriber = Transcriber(folder, device="cpu", vad=False)
    with pytest.raises(OptionError, match=r"knows only \w+, not de"):
        transcriber.transcribe(sample("hello.wav"), language="de")
    assert transcriber.transcribe(sample("hello.wav"), language=f"de,{language}").language == language
