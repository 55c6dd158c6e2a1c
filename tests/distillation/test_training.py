from unittest.mock import Mock

import pytest
import torch

from tests.support.speech import SAMPLES
from whisper_spec.distillation.job import choose_kinds
from whisper_spec.distillation.labelling import label, padding_of
from whisper_spec.distillation.student import Guesses, Student, tuned_tiny
from whisper_spec.distillation.training import Training, count_passes
from whisper_spec.options import DecodeOptions
from whisper_spec.pipeline.engine import Engine
from whisper_spec.speculation.length import DraftLength


@pytest.fixture(scope="module")
def examples(model_pair, tmp_path_factory):
    files = [str(SAMPLES / "weather.flac")]
    return label(Engine(model_pair()), files, DecodeOptions(), tmp_path_factory.mktemp("labels"), Mock())


def test_labels_are_the_tokens_of_a_real_run(examples, base):
    (segment, *_) = base.transcribe(SAMPLES / "weather.flac").segments
    labels = examples[0].labels()
    generated = labels.tokens[-len(labels.allowed) :]
    assert generated[: len(segment.tokens)].tolist() == list(segment.tokens)
    assert (labels.likeliest == generated[:, None]).any(axis=1).all()
    assert labels.probabilities.sum(axis=1) == pytest.approx(1, abs=1e-4)


def test_labels_outlast_a_new_batch_size_but_not_an_edited_glossary(model_pair, tmp_path):
    engine, glossary = Engine(model_pair()), tmp_path / "terms.txt"

    def labelled(term, batch_size):
        glossary.write_text(term)
        options = DecodeOptions(glossary=glossary, batch_size=batch_size)
        return label(engine, [str(SAMPLES / "hello.wav")], options, tmp_path / "labels", Mock())

    first = labelled("Whisper", batch_size=2)
    assert labelled("Whisper", batch_size=1) == first
    assert labelled("Moonshine", batch_size=2) != first


@pytest.mark.slow
def test_resumed_training_gives_the_weights_of_an_unbroken_one(model_pair, examples, tmp_path):
    models = model_pair()
    kind = tuned_tiny(models)
    padding = padding_of(kind.source, models)

    def train(name, progress):
        student = Student(kind, padding, models.family.rules.biases, models.backend.device)
        Training(student, kind.learning_rate, tmp_path / name).run(examples, examples, 2, "Training", progress)
        return student.trainable()

    with pytest.raises(KeyboardInterrupt):
        train("broken", Mock(advance=Mock(side_effect=KeyboardInterrupt)))
    resumed, unbroken = train("broken", Mock()), train("unbroken", Mock())
    assert all(torch.equal(resumed[name], unbroken[name]) for name in unbroken)


def test_a_pass_ends_at_a_wrong_guess_or_after_a_doubtful_one():
    assert count_passes(Guesses([True] * 6, [0.0] * 6), DraftLength()) == 1
    assert count_passes(Guesses([True, False, True, True], [0.0] * 4), DraftLength()) == 2
    assert count_passes(Guesses([True] * 6, [-5.0] * 6), DraftLength()) == 3


@pytest.mark.parametrize(("hours", "names"), [(0.5, ["tiny"]), (10, ["tiny", "distil"])])
def test_auto_trains_both_kinds_only_on_much_audio(model_pair, hours, names):
    assert [kind.name for kind in choose_kinds(model_pair(), "auto", hours * 3600)] == names
