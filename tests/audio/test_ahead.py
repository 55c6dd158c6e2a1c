import subprocess
import sys
import threading

import pytest

from whisper_spec.audio.ahead import ReadAhead


@pytest.mark.parametrize("depth", [0, 1, 4])
def test_items_and_then_an_error_come_in_order(depth):
    def source():
        yield from range(9)
        raise ValueError

    reader = ReadAhead(source(), depth)
    assert [reader.take() for _ in range(9)] == list(range(9))
    with pytest.raises(ValueError):
        reader.take()


def test_it_reads_no_further_than_its_depth_and_closes_its_source():
    seen = []
    made = threading.Semaphore(0)

    def source():
        try:
            for item in range(99):
                seen.append(item)
                made.release()
                yield item
        finally:
            seen.append("closed")

    reader = ReadAhead(source(), 2)
    reader.take()
    assert all(made.acquire(timeout=60) for _ in range(3))
    reader.close()
    assert seen == [0, 1, 2, "closed"]


@pytest.mark.parametrize("waits", [True, False])
@pytest.mark.parametrize("has_begun", [True, False])
def test_ctrl_c_while_a_reading_thread_starts_still_closes_the_source(monkeypatch, has_begun, waits):
    reading, may_finish, closed = threading.Event(), threading.Event(), threading.Event()

    def source():
        try:
            yield 0
            reading.set()
            may_finish.wait(60)
            yield 1
        finally:
            closed.set()

    class InterruptedThread(threading.Thread):
        def start(self):
            if has_begun:
                super().start()
                reading.wait(60)
            raise KeyboardInterrupt

    monkeypatch.setattr("whisper_spec.audio.ahead.Thread", InterruptedThread)
    reader = ReadAhead(source(), 2)
    with pytest.raises(KeyboardInterrupt):
        reader.take()
    threading.Timer(0.1, may_finish.set).start()
    reader.close(waits)
    assert closed.wait(60)


def test_reading_goes_on_after_a_thread_could_not_be_started(monkeypatch):
    def refuse(_):
        raise RuntimeError("can't start new thread")

    reader = ReadAhead((item for item in range(3)), 1)
    with monkeypatch.context() as patch, pytest.raises(RuntimeError):
        patch.setattr(threading.Thread, "start", refuse)
        reader.is_ready()
    assert [reader.take() for _ in range(4)] == [0, 1, 2, None]


def test_it_outlives_the_main_thread_and_does_not_hold_up_the_exit():
    program = """
import threading
from whisper_spec.audio.ahead import ReadAhead
reader = ReadAhead((item for item in range(99)), 2)
threading.Thread(target=lambda: (threading.main_thread().join(), print(reader.take(), reader.take()))).start()
"""
    assert subprocess.check_output([sys.executable, "-c", program], timeout=60).split() == [b"0", b"1"]
