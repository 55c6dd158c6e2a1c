from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

from whisper_spec.backends.hardware import computing

CALLERS_THREADS = 5


def attention_flags():
    cuda = torch.backends.cuda
    return cuda.cudnn_sdp_enabled(), cuda.flash_sdp_enabled(), cuda.math_sdp_enabled()


@pytest.fixture
def in_two_threads(monkeypatch):
    """Two functions, each of which makes a call in its own new thread and waits for it."""
    monkeypatch.delenv("WHISPER_SPEC_CUDA_GRAPHS", raising=False)
    before = torch.get_num_threads()
    torch.set_num_threads(CALLERS_THREADS)
    with ThreadPoolExecutor(1) as first, ThreadPoolExecutor(1) as second:
        yield (lambda *call: first.submit(*call).result()), (lambda *call: second.submit(*call).result())
    torch.set_num_threads(before)


def test_attention_flags_hold_until_the_last_thread_leaves_and_are_then_the_callers(in_two_threads):
    first, second = in_two_threads
    early, late = computing(1), computing(1)
    with sdpa_kernel([SDPBackend.CUDNN_ATTENTION, SDPBackend.MATH]):
        first(early.__enter__)
        second(late.__enter__)
        first(early.__exit__, None, None, None)
        meanwhile = attention_flags()
        second(late.__exit__, None, None, None)
        assert meanwhile == (False, True, True)
        assert attention_flags() == (True, False, True)


@pytest.mark.parametrize("late_count", [1, 2, CALLERS_THREADS])
def test_a_thread_that_starts_during_anothers_call_does_not_keep_its_count(in_two_threads, late_count):
    first, second = in_two_threads
    early, late = computing(1), computing(late_count)
    first(early.__enter__)
    second(late.__enter__)
    meanwhile = first(torch.get_num_threads), second(torch.get_num_threads)
    first(early.__exit__, None, None, None)
    second(late.__exit__, None, None, None)

    assert meanwhile == (1, late_count)
    assert first(torch.get_num_threads) == second(torch.get_num_threads) == CALLERS_THREADS
    with ThreadPoolExecutor(1) as third:
        assert third.submit(torch.get_num_threads).result() == CALLERS_THREADS


def test_the_settings_come_back_after_an_error():
    before = attention_flags(), torch.get_num_threads()
    with pytest.raises(KeyError), computing(7), computing(3):
        raise KeyError
    assert (attention_flags(), torch.get_num_threads()) == before
