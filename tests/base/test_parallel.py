import itertools
import json
import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from operator import call

import pytest
from hypothesis import given
from hypothesis import strategies as st

from melmill.base.parallel import Workers, chain_in_threads, map_in_processes, map_requests
from melmill.errors import Rejected

IN_A_FRESH_PROCESS = """
import json, os, sys, threading
from functools import partial
from melmill.base.parallel import map_in_processes
from melmill.errors import Rejected

def invert(number):
    if number == 0:
        raise Rejected("empty", "0 has no inverse")
    return 1 / number, os.getpid()

forks = []
os.register_at_fork(before=partial(forks.append, True))
if sys.argv[1] == "threads":
    threading.Thread(target=threading.Event().wait, daemon=True).start()
results = []
try:
    for result in map_in_processes(invert, range(20, -5, -1), workers=2):
        results.append(result)
except Rejected as error:
    values, processes = zip(*results)
    print(json.dumps([len(forks), os.getpid() in processes, values, error.reason, str(error)]))
"""


@given(st.lists(st.integers(0, 6), max_size=20), st.integers(1, 4), st.integers(1, 3))
def test_results_come_in_the_order_of_a_plain_loop(counts, workers, depth):
    def produce(task):
        return ((task, number) for number in range(counts[task]))

    tasks = range(len(counts))
    expected = [result for task in tasks for result in produce(task)]
    assert list(chain_in_threads(produce, tasks, workers, depth)) == expected


def test_producers_run_only_so_far_ahead_and_stop_with_the_consumer():
    produced, threads = itertools.count(), threading.active_count()
    results = chain_in_threads(lambda _: produced, itertools.count(), workers=2, depth=3)
    next(results)
    results.close()
    assert next(produced) <= 2 * (3 + 2) + 1
    assert threading.active_count() <= threads


def test_an_error_in_a_later_task_ends_an_endless_earlier_one():
    def produce(task):
        return itertools.count() if task == 0 else 1 / 0

    with pytest.raises(ZeroDivisionError):
        for _ in chain_in_threads(produce, range(2), workers=2, depth=1):
            pass


def test_processes_keep_the_order():
    assert list(map_in_processes(abs, range(0, -30, -1), workers=2)) == list(range(30))


@pytest.mark.parametrize(("beside", "forks"), [("nothing", 2), ("threads", 0)])
def test_only_a_process_without_threads_forks_and_the_outcome_is_the_same(beside, forks):
    command = [sys.executable, "-W", "error", "-c", IN_A_FRESH_PROCESS, beside]
    environment = os.environ | {"OMP_NUM_THREADS": "2", "OPENBLAS_NUM_THREADS": "2"}  # not ours
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    values, error = [1 / n for n in range(20, 0, -1)], Rejected("empty", "0 has no inverse")
    assert json.loads(done.stdout) == [forks, False, values, error.reason, str(error)]


def test_workers_serve_one_map_after_another():
    with Workers(2) as workers:
        used = {pid for _ in range(3) for pid in workers.map(call, [os.getpid] * 8)}
    assert len(used) <= 2
    assert os.getpid() not in used


def test_an_error_calls_off_the_tasks_that_have_not_begun(monkeypatch):
    monkeypatch.setattr("melmill.base.parallel._processes", lambda _: ThreadPoolExecutor(1))
    has_failed, done = threading.Event(), []
    tasks = [lambda: 1 / 0, lambda: has_failed.wait(60), lambda: done.append(1)]
    with Workers(2) as workers:
        with pytest.raises(ZeroDivisionError):
            list(workers.map(call, tasks))
        has_failed.set()
    assert not done


def test_requests_that_wait_go_to_threads_and_keep_their_order():
    def ask(task):
        time.sleep(0.002)
        return task, threading.get_ident()

    tasks, threads = zip(*map_requests(ask, range(100)), strict=True)
    assert tasks == tuple(range(100))
    assert len(set(threads)) > 1


def test_workers_tell_once_that_they_have_started_and_not_if_they_have_not():
    told = []
    with Workers(2, on_start=lambda: told.append(True)) as workers:
        assert (list(workers.map(abs, [-1])), told) == ([1], [])
        for _ in range(2):
            assert (list(workers.map(abs, [-1, -2])), told) == ([1, 2], [True])


def test_idle_workers_say_nothing_on_ctrl_c():
    code = """
import os, signal, time
from melmill.base.parallel import Workers
signal.signal(signal.SIGINT, signal.default_int_handler)
with Workers(2) as workers:
    list(workers.map(time.sleep, [0.2] * 4))
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    os.killpg(0, signal.SIGINT)
"""
    command = [sys.executable, "-c", code]
    done = subprocess.run(command, capture_output=True, text=True, start_new_session=True)
    assert (done.returncode, done.stderr) == (0, "")


def test_a_killed_worker_is_told_of_in_plain_words():
    with pytest.raises(ChildProcessError, match="fewer --cores"):
        list(map_in_processes(signal.raise_signal, [signal.SIGKILL] * 2, 2))
