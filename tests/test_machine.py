import threading
import time

import pytest

from plantlit.machine import threaded


@pytest.mark.parametrize("slow_from", [0, 3, 30])
def test_threaded_work_comes_in_order_and_goes_to_other_threads_once_it_is_slow(slow_from):
    def work(number):
        time.sleep(0.05 * (number >= slow_from))
        return number, threading.current_thread()

    numbers, threads = zip(*threaded(work, range(slow_from + 4), 2), strict=True)
    assert numbers == tuple(range(slow_from + 4))
    assert threads[0] is threading.current_thread()
    assert threading.current_thread() not in threads[-3:]
