"""The cost model against made-up times."""

import pytest

from whisper_spec.speculation.cost import DraftCost

PLAIN, STEP, START = 0.010, 0.003, 0.15  # seconds


def run_window(cost, tokens, gained, n_rows=1, step=STEP):
    """Returns the window's seconds, and whether it drafted. Each round proposes 6 tokens."""
    drafts = cost.should_start(n_rows, tokens, 1500)
    seconds = START * drafts
    if drafts:
        cost.record_start(START, 1500)
    while tokens > 0:
        if drafts and cost.should_propose(n_rows):
            cost.record_round(n_rows, PLAIN, PLAIN + 6 * step, 6, gained, gained + 1)
            seconds, tokens = seconds + PLAIN + 6 * step, tokens - gained - 1
        else:
            cost.record_idle(PLAIN)
            seconds, tokens = seconds + PLAIN, tokens - 1
    return seconds, drafts


def test_a_good_draft_is_used_on_long_windows_and_not_on_short_ones():
    cost = DraftCost()
    assert all(run_window(cost, 100, gained=5)[1] for _ in range(20))
    assert not run_window(cost, 10, gained=5)[1]


def test_a_useless_draft_costs_under_three_percent_and_is_tried_again():
    cost = DraftCost()
    seconds, drafted = zip(*(run_window(cost, 100, gained=0) for _ in range(200)), strict=True)
    assert sum(seconds) < 1.03 * 200 * 100 * PLAIN
    assert 2 < sum(drafted) < 15


def test_a_draft_that_becomes_good_is_taken_up_again():
    cost = DraftCost()
    for _ in range(5):
        run_window(cost, 100, gained=0)
    assert all([run_window(cost, 100, gained=5)[1] for _ in range(80)][-10:])


def test_stalls_and_a_run_of_bad_luck_do_not_switch_a_good_draft_off():
    cost = DraftCost()
    run_window(cost, 100, gained=5)
    cost.record_start(20 * START, 1500)
    for seconds, gained in [(50 * PLAIN, 5), *[(PLAIN + 6 * STEP, 0)] * 4, (50 * PLAIN, 5)]:
        cost.record_round(1, PLAIN, seconds, 6, gained, gained + 1)
        assert cost.should_propose(1)
    assert cost.should_start(1, 100, 1500)


def test_each_batch_size_has_its_own_verdict():
    cost = DraftCost()
    run_window(cost, 100, gained=5), run_window(cost, 100, gained=5, n_rows=8)
    assert cost.should_start(1, 100, 1500) and not cost.should_start(8, 100, 1500)


@pytest.mark.parametrize(("step", "confidence"), [(0.001, 0.15), (0.005, 0.75)])
def test_a_cheaper_draft_proposes_further(step, confidence):
    cost = DraftCost()
    run_window(cost, 100, gained=5, step=step)
    assert cost.length(1).min_confidence == pytest.approx(confidence)
