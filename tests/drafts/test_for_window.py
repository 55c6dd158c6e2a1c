"""A draft that is shown each window, and one that is named on the command line."""

import json
import sys
import traceback

import numpy as np
import pytest
import torch
import transformers

from tests.support.speech import RATE, SAMPLES, sample, silence, without_stats
from whisper_spec import Transcriber, WhisperSpecError
from whisper_spec.speculation import user_draft

GREEDY = {"device": "cpu", "language": "en", "vad": False, "fallback": False, "padding": "table"}
DRAFT_FILE = """
from beside import WORDS

class Mine:
    def for_window(self, context):
        self.guesses = context.tokenize(WORDS)
        return self

    def propose(self, tokens, limit):
        return self.guesses[:limit]

instance = Mine()
number = 3

def make():
    return Mine()

class Broken:
    def propose(self, tokens, limit):
        return {}["no such phrase"]
"""


class Watching:
    """Keeps each window's context, and the hidden states that each `tokens` came with."""

    def __init__(self):
        self.contexts, self.states = [], {}

    def for_window(self, context):
        self.contexts.append(context)
        return Guessing(context, self.states)


class Guessing:
    def __init__(self, context, states):
        self.context, self.states = context, states

    def propose(self, tokens, limit):
        states = self.states[tuple(tokens)] = self.context.hidden_states
        assert self.context.hidden_state is states is None or (self.context.hidden_state == states[-1]).all()
        words = self.context.tokenize(" small model guesses the next few words")
        return words[words.index(tokens[-1]) + 1 :] if tokens[-1] in words else words


@pytest.fixture(scope="module")
def reference():
    model = transformers.WhisperModel.from_pretrained("openai/whisper-tiny").eval()
    features = transformers.WhisperFeatureExtractor()(sample("hello.wav"), sampling_rate=RATE, return_tensors="pt")
    with torch.no_grad():
        return model, model.encoder(features.input_features).last_hidden_state


def similarity(ours, theirs):
    return float(torch.cosine_similarity(torch.as_tensor(ours.tolist()), theirs, dim=-1).mean())


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["kernels", "torch", "graphs", "transformers"])
def test_the_context_holds_the_sound_and_the_targets_states(backend, reference):
    draft = Watching()
    options = GREEDY | {"backend": backend.replace("graphs", "torch"), "padding": "full"}
    transcriber = Transcriber("tiny", draft, **options)
    if backend == "graphs":
        transcriber._engine.models.backend.uses_graphs = True
    transcript = transcriber.transcribe(sample("hello.wav"))
    assert transcript.stats.accepted > 2 and transcript.stats.draft == "Watching"
    assert transcript.text == transcriber.transcribe(sample("hello.wav"), speculate="never").text

    (context,) = draft.contexts
    kind = np.ndarray if backend == "kernels" else torch.Tensor
    assert isinstance(context.samples, kind) and isinstance(context.encoder_states, kind)
    np.testing.assert_array_equal(context.samples, sample("hello.wav"))
    assert (context.language, context.start_seconds, context.input_ids) == ("en", 0.0, None)

    model, encoded = reference
    least = 0.97 if backend == "kernels" else 0.9999
    assert similarity(context.encoder_states, encoded[0]) > least
    (prompt, first), *later = draft.states.items()
    assert first is None and len(later) > 5
    for tokens, states in later:
        with torch.no_grad():
            expected = model.decoder(torch.tensor([tokens[:-1]]), encoder_hidden_states=encoded).last_hidden_state
        assert isinstance(states, kind) and len(states) == len(tokens) - len(prompt)
        for state, own in zip(states, expected[0, len(prompt) - 1 :], strict=True):
            assert similarity(state, own) > least


def test_each_row_of_a_batch_has_the_states_that_it_has_alone():
    clips = [sample("hello.wav"), sample("weather.flac")]
    together, alone = Watching(), Watching()
    list(Transcriber("tiny", together, **GREEDY).transcribe_many(clips))
    list(Transcriber("tiny", alone, batch_size=1, **GREEDY).transcribe_many(clips))
    long_enough = [tokens for tokens in alone.states if len(tokens) > 5]  # the two windows begin alike
    assert len(long_enough) > 20
    for tokens in long_enough:
        np.testing.assert_array_equal(together.states[tokens], alone.states[tokens])


def two_windows():
    """With a pause of 3 s."""
    return np.concatenate([sample("hello.wav"), silence(4), sample("weather.flac")])


@pytest.mark.parametrize("padding", ["table", "sampled"])
def test_a_draft_that_ruins_its_arrays_changes_nothing(padding):
    class Vandal(Watching):
        def for_window(self, context):
            with pytest.raises(ValueError, match="read-only"):
                context.encoder_states[:] = 0
            context.encoder_states.flags.writeable = True
            context.encoder_states[:] = context.samples[:] = 0
            return super().for_window(context)

    transcriber = Transcriber("tiny", Vandal(), device="cpu", word_timestamps=True, padding=padding, pause=3)
    audio = two_windows()
    drafted = transcriber.transcribe(audio)
    assert drafted.stats.drafted and audio.any()
    assert without_stats(drafted) == without_stats(transcriber.transcribe(audio, speculate="never"))


def test_what_is_not_read_is_not_made_and_a_window_can_be_sat_out(monkeypatch):
    class OnlyTheFirst:
        def __init__(self):
            self.starts = []

        def for_window(self, context):
            self.starts.append(context.start_seconds)
            return None if context.start_seconds else self

        def propose(self, tokens, limit):
            return [11]

    monkeypatch.delattr(user_draft, "_copy")
    draft = OnlyTheFirst()
    stats = Transcriber("tiny", draft, device="cpu", padding="table", pause=3).transcribe(two_windows()).stats
    assert len(draft.starts) == stats.windows > 1 and 0 < stats.drafted < stats.tokens - 20


def test_live_input_shows_it_each_window():
    draft = Watching()
    session = Transcriber("tiny", draft, device="cpu", padding="table").live(language="en", partials=False)
    updates = session.feed(np.concatenate([sample("yes.wav"), silence(2), sample("hello.wav")])) + session.finish()
    assert len(draft.contexts) == len(updates) >= 2 and session.stats.accepted
    assert draft.contexts[1].start_seconds > 1


def test_an_exception_fails_its_own_recording_even_if_a_second_try_would_pass():
    class FailsOnce(Watching):
        def for_window(self, context):
            if len(self.contexts) == 1:
                self.contexts.append(context)
                raise KeyError("just this once")
            return super().for_window(context)

    first, second = Transcriber("tiny", FailsOnce(), **GREEDY).transcribe_many([sample("hello.wav")] * 2)
    assert first.text and isinstance(second, WhisperSpecError) and isinstance(second.__cause__, KeyError)
    assert traceback.extract_tb(second.__cause__.__traceback__)[-1].name == "for_window"


@pytest.fixture
def draft_file(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path[:])
    monkeypatch.chdir(tmp_path)
    (tmp_path / "beside.py").write_text('WORDS = " model guesses"')
    (tmp_path / "my_draft.py").write_text(DRAFT_FILE)
    (tmp_path / "typo.py").write_text("import nonesuch")


@pytest.mark.parametrize("name", ["my_draft.py:Mine", "my_draft.py:instance", "my_draft:make"])
def test_a_draft_is_named_by_its_file_or_its_module(cli, draft_file, name):
    status, out, _ = cli("transcribe", SAMPLES / "hello.wav", "--model", "tiny", "--draft", name, "-f", "json")
    stats = json.loads(out)["stats"]
    assert (status, stats["draft"]) == (0, "Mine") and stats["accepted"] >= 2


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("absent.py:Mine", "no file absent.py"),
        ("absent.module:Mine", "no module absent.module"),
        ("my_draft.py", "my_draft.py:Mine"),
        ("my_draft.py:Other", "defines no Other"),
        ("my_draft.py:number", "is not a draft"),
    ],
)
def test_a_wrong_name_gets_one_line(cli, draft_file, name, cause):
    status, _, err = cli("transcribe", SAMPLES / "hello.wav", "--model", "tiny", "--draft", name)
    assert status == 2 and cause in err and len(err.splitlines()) == 1


@pytest.mark.parametrize(
    ("command", "name", "line"),
    [
        (("transcribe", SAMPLES / "hello.wav"), "my_draft.py:Broken", '{}["no such phrase"]'),
        (("transcribe", SAMPLES / "hello.wav", "-o", "out"), "my_draft.py:Broken", '{}["no such phrase"]'),
        (("eval", SAMPLES), "my_draft.py:Broken", '{}["no such phrase"]'),
        (("transcribe", SAMPLES / "hello.wav"), "typo.py:Mine", "import nonesuch"),
    ],
)
def test_the_command_line_shows_the_drafts_own_traceback_once(cli, draft_file, command, name, line):
    status, _, err = cli(*command, "--model", "tiny", "--draft", name)
    assert status == 1 and err.count(line) == 1 and "whisper_spec/" not in err
