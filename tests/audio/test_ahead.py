import subprocess
import sys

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

    def source():
        try:
            yield from (seen.append(item) or item for item in range(99))
        finally:
            seen.append("closed")

    reader = ReadAhead(source(), 2)
    reader.take(), reader.close()
    assert seen == [0, 1, 2, "closed"]


def test_it_outlives_the_main_thread_and_does_not_hold_up_the_exit():
    program = """
import threading
from whisper_spec.audio.ahead import ReadAhead
reader = ReadAhead((item for item in range(99)), 2)
threading.Thread(target=lambda: (threading.main_thread().join(), print(reader.take(), reader.take()))).start()
"""
    assert subprocess.check_output([sys.executable, "-c", program], timeout=60).split() == [b"0", b"1"]
