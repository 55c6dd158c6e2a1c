"""Whether drafting saves time, from times measured as it runs."""

import math
from collections import defaultdict, deque
from collections.abc import Container, Hashable, Mapping
from dataclasses import dataclass
from statistics import median_low

from whisper_spec.speculation.length import DraftLength
from whisper_spec.speculation.loop import Round
from whisper_spec.speculation.row import Row

_TRIAL_SHARE = 0.01  # of the time spent plain, how much may go on finding out whether that is still right
_ROUNDS_BETWEEN_PLAIN = 24  # the machine's speed drifts, so plain decoding is timed again
_PRICE_MARKUP = 1.5  # on a proposed token's cost, since a later round could draft the same token more surely
_MIN_ROUNDS = 4  # before a verdict
_JUDGED_ROUNDS = 64
_TIMINGS = 5  # whose median stands for a cost, so that neither a stall nor a first use does
_MAX_SLOWDOWN = 2  # of a drafted round, against its price; beyond it the machine has stalled


@dataclass
class Recent:
    """A ratio of two sums in which old terms fade."""

    keep: float = 0.95
    total: float = 0.0
    weight: float = 0.0
    count: int = 0

    def add(self, total: float, weight: float = 1.0) -> None:
        self.total, self.weight = self.keep * self.total + total, self.keep * self.weight + weight
        self.count += 1

    @property
    def value(self) -> float:
        return self.total / self.weight if self.weight else 0.0


class Saving:
    """Seconds saved for each committed token, over the latest rounds. They differ widely, by luck and by noise."""

    def __init__(self) -> None:
        self.rounds: deque[tuple[float, int]] = deque(maxlen=_JUDGED_ROUNDS)  # seconds and tokens

    @property
    def is_known(self) -> bool:
        return len(self.rounds) >= _MIN_ROUNDS

    def at_best(self, n_errors: float) -> float:
        """The mean plus that many standard errors."""
        n_tokens = max(sum(tokens for _, tokens in self.rounds), 1)
        mean = sum(seconds for seconds, _ in self.rounds) / n_tokens
        error = math.hypot(*(seconds - mean * tokens for seconds, tokens in self.rounds)) / n_tokens
        return mean + n_errors * error


class PlainCost:
    """The seconds of a round without proposals, by number of rows."""

    def __init__(self) -> None:
        self._seconds: dict[int, deque[float]] = defaultdict(lambda: deque(maxlen=_TIMINGS))
        self._rounds_since: dict[int, int] = defaultdict(int)

    def seconds(self, n_rows: int) -> float:
        return median_low(self._seconds[n_rows] or [0.0])

    def needs_timing(self, n_rows: int) -> bool:
        return len(self._seconds[n_rows]) < 2 or self._rounds_since[n_rows] >= _ROUNDS_BETWEEN_PLAIN

    def record(self, n_rows: int, seconds: float | None) -> None:
        """`seconds` is None for a round that had proposals."""
        self._rounds_since[n_rows] = self._rounds_since[n_rows] + 1 if seconds is None else 0
        if seconds is not None:
            self._seconds[n_rows].append(seconds)


class DraftCost:
    """One draft's account: what it saves a token at each batch size, against what it costs to start."""

    def __init__(self) -> None:
        self._saving: dict[int, Saving] = defaultdict(Saving)
        self._price: dict[int, Recent] = defaultdict(Recent)  # of a proposed token, in plain tokens
        self._round_loss = Recent()  # seconds
        self._starts: deque[float] = deque(maxlen=_TIMINGS)  # seconds a unit of input
        self._allowance = 0.0  # seconds that trials may lose

    def saving(self, n_rows: int) -> float | None:
        """None until it is known. A draft that loses with fewer rows loses with more."""
        known = {rows: saving.at_best(1) for rows, saving in self._saving.items() if saving.is_known}
        if n_rows in known:
            return known[n_rows]
        losses = [saving for rows, saving in known.items() if rows < n_rows and saving <= 0]
        return max(losses, default=None)

    def should_start(self, n_rows: int, expected_tokens: float, input_size: float) -> bool:
        """Whether to pay for a new sequence's start: the draft's encoder and its cross-attention keys."""
        saving, cost = self.saving(n_rows), median_low(self._starts or [0.0]) * input_size
        if saving is None or expected_tokens * saving > cost:
            return True
        loss = cost - expected_tokens * max(saving, 0)
        # The trial's rounds lose too, and far more than its start where the draft shares the target's encoder.
        loss += max(loss, _MIN_ROUNDS * self._round_loss.value)
        if self._allowance < loss:
            return False
        self._allowance -= loss
        self._saving[n_rows].rounds.clear()  # so that the trial gets its rounds
        return True

    def should_propose(self, n_rows: int) -> bool:
        """The draft's encoder has already run for this window, so only a clear loss stops the proposals."""
        own = self._saving[n_rows]
        return not own.is_known or own.at_best(2) > 0

    def length(self, n_rows: int) -> DraftLength:
        """One more token is worth proposing while its chance to stand is above its price."""
        price = self._price[n_rows]
        if price.count < _MIN_ROUNDS:
            return DraftLength()
        return DraftLength(min_confidence=min(max(_PRICE_MARKUP * price.value, 0.05), 0.8))

    def record_start(self, seconds: float, input_size: float) -> None:
        self._starts.append(seconds / input_size)

    def record_round(
        self, n_rows: int, plain_seconds: float, seconds: float, proposed: int, gained: int, committed: int
    ) -> None:
        """`gained`: tokens beyond the one a row that a plain round gives. `committed`: by this draft's rows."""
        extra, token_seconds = seconds - plain_seconds, plain_seconds / n_rows
        price = self._price[n_rows]
        if price.count >= _MIN_ROUNDS:
            usual_extra = max(price.value, 0) * proposed * token_seconds
            extra = min(extra, _MAX_SLOWDOWN * (plain_seconds + usual_extra) - plain_seconds)
        self._saving[n_rows].rounds.append((gained * token_seconds - extra, committed))
        self._round_loss.add(extra - gained * token_seconds)
        price.add(extra / token_seconds, proposed)

    def record_bypass(self, n_rows: int, committed: int) -> None:
        """Tokens that another draft supplied, on which this one saved nothing."""
        self._saving[n_rows].rounds.append((0.0, committed))

    def record_idle(self, seconds: float) -> None:
        self._allowance += _TRIAL_SHARE * seconds


class CostModel:
    """The accounts of one batch: plain decoding's, and each draft's."""

    def __init__(self) -> None:
        self.plain = PlainCost()
        self.recent_rows = 1
        self.accounts: dict[Hashable, DraftCost] = defaultdict(DraftCost)  # by draft and kind of work

    def record(self, round_: Round, accounts: Mapping[Row, DraftCost], asked: Container[Row]) -> None:
        """`accounts`: for the rows whose draft has one. `asked`: the rows that no other draft had served first."""
        n_rows = self.recent_rows = len(round_.proposed)
        all_proposed = sum(round_.proposed.values())
        is_plain = not all_proposed and not round_.read_a_prompt
        self.plain.record(n_rows, round_.seconds if is_plain else None)

        drafted_rows: dict[DraftCost, list[Row]] = defaultdict(list)
        for row, account in accounts.items():
            if not round_.proposed[row]:
                account.record_idle(round_.seconds / n_rows)
            elif row in asked:
                drafted_rows[account].append(row)
            else:
                account.record_bypass(n_rows, round_.committed[row])

        plain_seconds = self.plain.seconds(n_rows)
        if round_.read_a_prompt or not plain_seconds:
            return
        for account, rows in drafted_rows.items():
            proposed = sum(round_.proposed[row] for row in rows)
            committed = sum(round_.committed[row] for row in rows)
            own_seconds = plain_seconds + (round_.seconds - plain_seconds) * proposed / all_proposed
            account.record_round(n_rows, plain_seconds, own_seconds, proposed, committed - len(rows), committed)
