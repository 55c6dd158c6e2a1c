"""Beam search, as openai-whisper does it. It runs without a draft: see docs/internals.md."""

from collections.abc import Sequence
from time import perf_counter

from whisper_spec.speculation.loop import Model
from whisper_spec.speculation.row import Choice, Pass, Row


def merit(row: Row, length_penalty: float | None) -> float:
    """What finished sequences are ranked by: the mean log-probability, or Google NMT's penalised sum."""
    length = max(len(row.chosen_logprobs) - row.has_end_token, 1)
    penalty = length if length_penalty is None else ((5 + length) / 6) ** length_penalty
    return sum(row.logprobs) / penalty


class BeamSearch:
    """For one row, which gets the best sequence once the search has ended."""

    def __init__(self, row: Row, width: int, patience: float = 1.0, length_penalty: float | None = None) -> None:
        """It goes on until `patience` times `width` sequences have ended."""
        self.row = row
        self.width = width
        self._n_wanted = max(round(width * patience), 1)
        self._length_penalty = length_penalty
        self.beams = [row]  # likeliest first
        self._ended: list[Row] = []

    def advance(self, choices: Sequence[list[Choice]]) -> None:
        """choices: for each beam, one more than the width, since one of them may end it."""
        candidates = [(sum(beam.logprobs), beam, own) for beam, own in zip(self.beams, choices, strict=True)]
        ranked = [(total + choice.logprob, beam, choice) for total, beam, own in candidates for choice in own]
        ranked.sort(key=lambda candidate: -candidate[0])

        self.beams = []
        for _, beam, choice in ranked:
            longer = beam.continued(choice)
            if not longer.has_end_token:
                self.beams.append(longer)
            elif len(self._ended) < self._n_wanted:
                self._ended.append(longer)
            if len(self.beams) == self.width:
                break

        if len(self._ended) >= self._n_wanted or not self.beams or len(self.beams[0].tokens) >= self.row.max_length:
            unended = self.beams[: max(self.width - len(self._ended), 0)]
            self._choose(max(self._ended + unended, key=lambda beam: merit(beam, self._length_penalty)))
        elif self.beams[0].finished:  # stopped with no end token, as on a loop
            self._choose(self.beams[0])

    def _choose(self, best: Row) -> None:
        choices = list(map(Choice, best.generated, best.logprobs))
        for choice in choices[len(self.row.logprobs) :]:
            self.row.commit(choice, from_draft=False)
        self.row.finished = True


def run_beam_round(target: Model, searches: Sequence[BeamSearch]) -> None:
    """Moves every search on by one token."""
    started = perf_counter()
    count = max(search.width for search in searches) + 1
    choices = iter(target.best_choices([search.beams for search in searches], count))
    for search in searches:
        search.advance([next(choices) for _ in search.beams])
    for search in searches:
        search.row.work.passes.append(Pass([], 0, None, 0.0, (perf_counter() - started) / len(searches)))
