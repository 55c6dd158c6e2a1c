import pytest
import torch
import transformers
from tokenizers import Tokenizer, models

from tests.support.speech import sample
from whisper_spec import Transcriber
from whisper_spec.errors import OptionError


def random_moonshine(folder):
    torch.manual_seed(0)
    layers = {"encoder_num_hidden_layers": 1, "decoder_num_hidden_layers": 1}
    config = transformers.MoonshineConfig(vocab_size=50, hidden_size=64, intermediate_size=64, **layers)
    transformers.MoonshineForConditionalGeneration(config).save_pretrained(folder)
    vocabulary = Tokenizer(models.WordLevel({f"w{i}": i for i in range(50)}, "w0"))
    transformers.PreTrainedTokenizerFast(tokenizer_object=vocabulary).save_pretrained(folder)
    return folder


@pytest.mark.filterwarnings("ignore:.*token limit")
@pytest.mark.parametrize(("name", "language"), [("moonshine-tiny", "en"), ("moonshine-tiny-ja", "ja")])
def test_moonshine_labels_its_own_language_and_refuses_another(tmp_path, name, language):
    folder = random_moonshine(tmp_path / name)
    with pytest.raises(OptionError, match=r"knows only \w+, not de"):
        Transcriber(folder, device="cpu", language="de")

    transcriber = Transcriber(folder, device="cpu", vad=False)
    with pytest.raises(OptionError, match=r"knows only \w+, not de"):
        transcriber.transcribe(sample("hello.wav"), language="de")
    assert transcriber.transcribe(sample("hello.wav"), language=f"de,{language}").language == language
