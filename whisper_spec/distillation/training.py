"""Training a student, in steps that survive a kill, and keeping the weights that did best on held-back audio."""

import math
import random
from collections.abc import Sequence
from pathlib import Path
from time import monotonic

import torch
from torch import Tensor

from whisper_spec.distillation.labels import Example, spread
from whisper_spec.distillation.student import Guesses, Student
from whisper_spec.speculation.length import DraftLength
from whisper_spec.system.atomic import atomic_file
from whisper_spec.system.progress import Progress

_WINDOWS_A_STEP = 2
_WARM_UP_SHARE = 0.05
_MAX_JUDGED_WINDOWS = 64
_SAVE_SECONDS = 60


def count_passes(guesses: Guesses, length: DraftLength) -> int:
    """The target passes that a window would take. A guess counts only if those before it in its round were right,
    and then it was made after the target's own tokens, as these were."""
    n_passes, position = 0, 0
    while position < len(guesses.is_right):
        first = position
        while position < len(guesses.is_right) and length.wants_more(guesses.logprobs[first:position]):
            if not guesses.is_right[position]:
                break
            position += 1
        position += 1  # the target's own token
        n_passes += 1
    return n_passes


class Training:
    def __init__(self, student: Student, learning_rate: float, state_path: Path) -> None:
        self._student = student
        self._learning_rate = learning_rate
        self._state_path = state_path
        self._optimizer = torch.optim.AdamW(student.trainable().values(), learning_rate, weight_decay=0, fused=True)
        self._step = 0
        self._best_passes = math.inf
        self._best_weights: dict[str, Tensor] = {}

    def run(
        self, examples: Sequence[Example], held_back: Sequence[Example], epochs: int, stage: str, progress: Progress
    ) -> dict[str, Tensor]:
        """Returns the best epoch's weights, or none if no epoch beat the start."""
        judged = spread(held_back, _MAX_JUDGED_WINDOWS)
        steps_an_epoch = math.ceil(len(examples) / _WINDOWS_A_STEP)
        n_steps = epochs * steps_an_epoch
        if self._state_path.exists():
            self._restore()
            progress.say(f"Going on from training step {self._step} of {n_steps}.")
        else:
            self._best_passes = self._passes(judged)

        saved_at = monotonic()
        for epoch in range(self._step // steps_an_epoch, epochs):
            order = random.Random(epoch).sample(examples, len(examples))
            for start in range(self._step % steps_an_epoch * _WINDOWS_A_STEP, len(order), _WINDOWS_A_STEP):
                self._take_step(order[start : start + _WINDOWS_A_STEP], n_steps)
                ends_epoch = self._step % steps_an_epoch == 0
                if ends_epoch:
                    self._keep_if_best(judged)
                if ends_epoch or monotonic() - saved_at > _SAVE_SECONDS:
                    self._save()
                    saved_at = monotonic()
                progress.advance(stage, self._step, n_steps)
        return self._best_weights

    def _take_step(self, examples: Sequence[Example], n_steps: int) -> None:
        torch.manual_seed(self._step)  # so that a resumed run has the same dropout, in a checkpoint that sets any
        warming = (self._step + 1) / (_WARM_UP_SHARE * n_steps)
        cooling = 1 - self._step / n_steps
        self._optimizer.param_groups[0]["lr"] = self._learning_rate * min(warming, cooling)
        with torch.enable_grad():
            for example in examples:
                self._student.loss(example).backward()
        torch.nn.utils.clip_grad_norm_(self._student.trainable().values(), 1.0)
        self._optimizer.step()
        self._optimizer.zero_grad()
        self._step += 1

    def _passes(self, examples: Sequence[Example]) -> int:
        return sum(count_passes(self._student.guesses(example), DraftLength()) for example in examples)

    def _keep_if_best(self, examples: Sequence[Example]) -> None:
        n_passes = self._passes(examples)
        if n_passes < self._best_passes:
            self._best_passes = n_passes
            self._best_weights = self._weights()

    def _weights(self) -> dict[str, Tensor]:
        return {name: weight.detach().to("cpu", copy=True) for name, weight in self._student.trainable().items()}

    def _save(self) -> None:
        state = {
            "step": self._step,
            "weights": self._weights(),
            "optimizer": self._optimizer.state_dict(),
            "best_passes": self._best_passes,
            "best_weights": self._best_weights,
        }
        with atomic_file(self._state_path, sole_writer="training") as file:
            torch.save(state, file)

    def _restore(self) -> None:
        state = torch.load(self._state_path, "cpu", weights_only=True)
        self._student.decoder.load_state_dict(state["weights"], strict=False)
        self._optimizer.load_state_dict(state["optimizer"])
        self._step = state["step"]
        self._best_passes = state["best_passes"]
        self._best_weights = state["best_weights"]
