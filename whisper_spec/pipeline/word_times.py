"""Timing a decoded window's words, while its row still holds the window."""

import math

from whisper_spec.models.lineup import Lineup
from whisper_spec.models.runner import WhisperRunner
from whisper_spec.pipeline.task import Task
from whisper_spec.whisper.alignment import alignment_heads, spoken_tokens, time_words, token_starts
from whisper_spec.whisper.vocabulary import SECONDS_PER_TIMESTAMP

_PAUSE_SECONDS = 0.45


def add_word_times(task: Task, task_name: str, runner: WhisperRunner, index: int, lineup: Lineup) -> None:
    """A pass of the target alone over the text alone, so neither the draft nor the prompt has a say."""
    vocabulary, shape, window = lineup.vocabulary, lineup.checkpoint.shape, task.window
    heads = alignment_heads(lineup.checkpoint.generation, shape.decoder_layers, shape.decoder_attention_heads)
    prompt = vocabulary.prompt(str(task.language), task_name, timestamps=False)
    attention = runner.attention(index, prompt, spoken_tokens(task.passages, vocabulary), heads)
    frames = math.ceil(window.seconds / SECONDS_PER_TIMESTAMP)
    starts = [window.start_seconds + seconds for seconds in token_starts(head[:, :frames] for head in attention)]
    stretches = window.stretches(_PAUSE_SECONDS)
    time_words(task.passages, task.logprobs, starts, stretches, vocabulary)
