"""How many tokens to propose, where that must be settled before the draft has seen any of them."""

from collections import defaultdict

from whisper_spec.speculation.cost import Recent

WIDTHS = (0, 2, 4, 7, 11)  # few, since each is a graph of its own
_ROUNDS_BETWEEN_TRIALS = 64  # while drafting is off; the audio may have become easier


class RoundWidth:
    """The width that commits the most tokens a second, by measured times and the recent rate of right guesses."""

    def __init__(self) -> None:
        self._right = Recent(0.97, total=4.0, weight=5.0)
        self._seconds: dict[tuple[int, int], list[float]] = defaultdict(list)  # the latest, by rows and width
        self._plain_rounds = 0

    def choose(self, n_rows: int, drafted_share: float, may_be_plain: bool) -> int:
        """`drafted_share`: of the rows, those that have a draft."""
        widths = WIDTHS[0 if may_be_plain and self._plain_rounds < _ROUNDS_BETWEEN_TRIALS else 1 :]
        # A width's first round also captures its graph, so it takes two to know its time.
        if untimed := [width for width in widths if len(self._seconds[n_rows, width]) < 2]:
            return untimed[0]

        def speed(width: int) -> float:
            gained = sum(self._right.value**run for run in range(1, width + 1))
            return (1 + drafted_share * gained) / min(self._seconds[n_rows, width])

        return max(widths, key=speed)

    def record(self, n_rows: int, width: int, seconds: float | None, right: int, wrong: int) -> None:
        """A row's guesses count up to its first wrong one. No time for a round that also fed a prompt."""
        if seconds is not None:
            self._seconds[n_rows, width] = [*self._seconds[n_rows, width][-7:], seconds]
        self._plain_rounds = 0 if width else self._plain_rounds + 1
        if right + wrong:
            self._right.add(right, right + wrong)
