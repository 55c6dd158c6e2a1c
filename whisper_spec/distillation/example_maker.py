"""From a decoded window to an example: the target's choices, and each encoder's output."""

from dataclasses import replace
from pathlib import Path
from typing import cast

import numpy as np

from whisper_spec.backends.hardware import computing
from whisper_spec.backends.interface import BatchShape
from whisper_spec.backends.network.calibration import padding_states
from whisper_spec.backends.network.loading import WhisperNetwork
from whisper_spec.distillation.examples import (
    DRAFT_ENCODER,
    TARGET_DECODER,
    TARGET_ENCODER,
    Example,
    Labels,
    rule_biases,
)
from whisper_spec.drafts.model_pair import Model, ModelPair
from whisper_spec.speculation.row import Row
from whisper_spec.window import Encoding, Window

_N_CHOICES = 32  # enough for the spread of a timestamp


class ExampleMaker:
    """Runs the encoders on the back end that will serve the draft, so that training sees the states of real runs."""

    def __init__(self, models: ModelPair, shape: BatchShape) -> None:
        self._models = models
        self._draft = models.named_draft
        with computing(models.threads):
            self._decoder = models.target.network.new_decoder(replace(shape, n_rows=1))
        self._decoder.keeps_states = True

    def write(self, window: Window, recording: Path) -> None:
        """Leaves out a window that was silence, or that only sampling got through: a draft cannot learn noise."""
        row, encoding = window.result.kept, window.encoding
        window.encoding = None
        if row is None or encoding is None or row.temperature or not row.has_end_token:
            return
        with computing(self._models.threads):
            labels = self._labels(row, encoding)
            target_states = self._models.target.network.by_frame(encoding.states, window.request.padding)
            states = {
                TARGET_ENCODER: self._decoder.numpy(target_states),
                TARGET_DECODER: self._decoder.numpy(self._decoder.last_hidden(self._decoder.states)),
            }
            if self._draft and not self._draft.shares_encoder:
                states[DRAFT_ENCODER] = self._draft_states(self._draft, encoding, window.audio.heard_seconds)
        Example.of(recording, window.audio).write(labels, window.audio.samples, states)

    def _labels(self, row: Row, encoding: Encoding) -> Labels:
        """One more pass gives the target's runners-up, which teach far more than its choices alone."""
        rules, generated = self._models.family.rules, row.generated
        self._decoder.write_cross_attention(0, encoding.states)
        self._decoder.restart(0, row.prompt_length)
        logits = self._decoder.numpy(self._decoder.logits({0: row.tokens[:-1]}, [len(generated)]))
        allowed = np.array([rules.allowed(row, generated[:step]) for step in range(len(generated))], np.int64)

        scores = logits + rule_biases(allowed, rules.biases)
        likeliest = np.argpartition(-scores, _N_CHOICES, axis=1)[:, :_N_CHOICES].copy()
        best = np.take_along_axis(scores, likeliest, axis=1)
        weights = np.exp(best - best.max(axis=1, keepdims=True))
        return Labels(np.array(row.tokens, np.int64), allowed, likeliest, weights / weights.sum(axis=1, keepdims=True))

    def _draft_states(self, draft: Model, encoding: Encoding, seconds: float) -> np.ndarray:
        uses_table = self._models.backend.can_skip_padding
        length = self._models.family.input_length(seconds) if uses_table else None
        features = encoding.features(draft.checkpoint, length)
        (states,) = draft.network.encode(
            [features], "table" if uses_table else "full", self._models.frame_stride(draft)
        )
        return self._decoder.numpy(states)


def padding_of(model: Model, models: ModelPair) -> np.ndarray | None:
    """The encoder's output that the padding's table stands for: (frames / stride, width), if there is a table."""
    if not models.backend.can_skip_padding:
        return None
    with computing(models.threads):
        _, output = padding_states(cast(WhisperNetwork, model.network).encoder)
    stride = models.frame_stride(model)
    return output.reshape(-1, stride, output.shape[1]).mean(axis=1)
