"""Work spread over threads or processes, with results in order and memory bounded."""

import multiprocessing
import os
import queue
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Executor, Future, ProcessPoolExecutor, ThreadPoolExecutor
from itertools import chain, islice
from typing import Any, TypeVar

import psutil

Task = TypeVar("Task")
Result = TypeVar("Result")

_END: Any = object()


def chunked(items: Iterable[Task], size: int) -> Iterator[list[Task]]:
    iterator = iter(items)
    while chunk := list(islice(iterator, size)):
        yield chunk


def map_in_processes(
    function: Callable[[Task], Result], tasks: Iterable[Task], workers: int
) -> Iterator[Result]:
    """For work that holds the GIL. One worker, or one task, stays in this process."""
    tasks = iter(tasks)
    first = list(islice(tasks, 2))
    if workers == 1 or len(first) < 2:
        yield from map(function, chain(first, tasks))
        return
    with _processes(workers) as pool:
        running: deque[Future[Result]] = deque()
        for task in chain(first, tasks):
            running.append(pool.submit(function, task))
            if len(running) > 2 * workers:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()


def _processes(count: int) -> Executor:
    """A fork is ready at once, but only a process without threads is safe to fork."""
    watch: dict[str, Any] = {"initializer": _end_with_parent, "initargs": (os.getpid(),)}
    if psutil.Process().num_threads() == 1:
        return ProcessPoolExecutor(count, multiprocessing.get_context("fork"), **watch)
    from joblib.externals import loky  # unlike multiprocessing, it does not run `__main__` again

    return loky.ProcessPoolExecutor(
        count, env={"PYTHONSAFEPATH": "1", "OMP_NUM_THREADS": "1"}, **watch
    )


def _end_with_parent(parent: int) -> None:
    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.1)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def chain_in_threads(
    produce: Callable[[Task], Iterable[Result]], tasks: Iterable[Task], workers: int, depth: int
) -> Generator[Result, None, None]:
    """Everything that `produce` yields for each task, in order.

    A task runs at most `depth` results ahead of the consumer. The first error anywhere reaches
    the consumer at once, and closing this generator stops the producers.
    """
    stopped = threading.Event()
    errors: list[BaseException] = []

    def run(task: Task, outbox: queue.Queue[Result]) -> None:
        try:
            for result in chain(produce(task), [_END]):
                while not (stopped.is_set() or _offer(outbox, result)):
                    pass
                if stopped.is_set():
                    return
        except BaseException as error:
            errors.append(error)

    def drain(outbox: queue.Queue[Result]) -> Iterator[Result]:
        while not errors:
            try:
                result = outbox.get(timeout=0.1)
            except queue.Empty:
                continue
            if result is _END:
                return
            yield result
        raise errors[0]

    pool = ThreadPoolExecutor(workers)
    outboxes: deque[queue.Queue[Result]] = deque()
    try:
        for task in tasks:
            outboxes.append(queue.Queue(depth + 1))
            pool.submit(run, task, outboxes[-1])
            if len(outboxes) > workers + workers // 2:
                yield from drain(outboxes.popleft())
        while outboxes:
            yield from drain(outboxes.popleft())
    finally:
        stopped.set()
        pool.shutdown(cancel_futures=True)


def _offer(outbox: queue.Queue[Result], result: Result) -> bool:
    try:
        outbox.put(result, timeout=0.1)
    except queue.Full:
        return False
    return True
