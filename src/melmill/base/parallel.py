"""Work spread over threads or processes, with results in order and memory bounded."""

import ctypes
import os
import queue
import signal
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Executor, Future, ThreadPoolExecutor, wait
from contextlib import closing, contextmanager, suppress
from itertools import chain, islice
from typing import Any, Self, TypeVar

Task = TypeVar("Task")
Result = TypeVar("Result")

_END: Any = object()
_SET_PARENT_DEATH_SIGNAL = 1
_TRIALS = 9
_LATENCY_SECONDS = 1e-4  # handing a call to a thread costs about a third of this
_REQUESTS_AT_ONCE = 16


def chunked(items: Iterable[Task], size: int) -> Iterator[list[Task]]:
    iterator = iter(items)
    while chunk := list(islice(iterator, size)):
        yield chunk


class Workers:
    """Processes for work that holds the GIL. They start once, for the first two tasks."""

    def __init__(
        self, count: int, waits: bool = True, on_start: Callable[[], object] = lambda: None
    ) -> None:
        """Unless it `waits`, they end while this process goes on, which must not exit abruptly.

        `on_start` is called once they are there, and so may start a thread without slowing them.
        """
        self.count, self._waits, self._on_start = count, waits, on_start
        self._pool: Executor | None = None

    def start(self, prepare: Callable[[], object] = int) -> None:
        """`prepare` is handed out once for each process. Nobody waits for it, or for its error."""
        if self.count > 1 and not self._pool:
            self._pool = _processes(self.count)
            for _ in range(self.count):
                self._pool.submit(prepare)
            self._on_start()

    def map(self, function: Callable[[Task], Result], tasks: Iterable[Task]) -> Iterator[Result]:
        """One worker, or one task, stays in this process."""
        tasks = iter(tasks)
        first = list(islice(tasks, 2))
        if self.count == 1 or len(first) < 2:
            yield from map(function, chain(first, tasks))
            return
        self.start()
        assert self._pool
        running: deque[Future[Result]] = deque()
        try:
            for task in chain(first, tasks):
                running.append(self._pool.submit(function, task))
                if len(running) > 3 * self.count:
                    yield running.popleft().result()
            while running:
                yield running.popleft().result()
        except BrokenExecutor as error:
            cure = "If memory ran out, give fewer --cores"
            raise ChildProcessError(f"A worker process ended early. {cure}") from error
        finally:
            for future in running:
                future.cancel()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._pool:
            self._pool.shutdown(wait=self._waits)
            self._pool = None


def map_in_processes(
    function: Callable[[Task], Result], tasks: Iterable[Task], workers: int
) -> Iterator[Result]:
    with Workers(workers) as started:
        yield from started.map(function, tasks)


def map_requests(function: Callable[[Task], Result], tasks: Sequence[Task]) -> list[Result]:
    """For calls that ask the storage. Threads pay only if it keeps them waiting, so a few try."""
    results, waits = [], []
    for task in tasks[:_TRIALS]:
        idle = time.perf_counter() - time.thread_time()
        results.append(function(task))
        waits.append(time.perf_counter() - time.thread_time() - idle)
    if len(tasks) <= _TRIALS or sorted(waits)[_TRIALS // 2] < _LATENCY_SECONDS:
        return [*results, *map(function, tasks[_TRIALS:])]
    with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as pool:
        rest = pool.map(lambda some: list(map(function, some)), chunked(tasks[_TRIALS:], 16))
        return [*results, *chain.from_iterable(rest)]


def _processes(count: int) -> Executor:
    """A fork is ready at once, but only a process without threads is safe to fork.

    Libraries' threads do not count. Those of OpenBLAS and Arrow see to themselves in a fork, and no
    worker may use torch or a GPU.
    """
    import multiprocessing
    from concurrent.futures import ProcessPoolExecutor

    watch: dict[str, Any] = {"initializer": _start_worker, "initargs": (os.getpid(),)}
    if len(sys._current_frames()) == 1:
        return ProcessPoolExecutor(count, multiprocessing.get_context("fork"), **watch)
    from joblib.externals import loky  # unlike multiprocessing, it does not run `__main__` again

    environment = {"PYTHONSAFEPATH": "1", "OMP_NUM_THREADS": "1", **bytecode_environment()}
    return loky.ProcessPoolExecutor(count, env=environment, **watch)


def bytecode_environment() -> dict[str, str]:
    """With it, another Python keeps its bytecode where this one does."""
    prefix, reads_only = sys.pycache_prefix or "", "1" * sys.dont_write_bytecode
    return {"PYTHONPYCACHEPREFIX": prefix, "PYTHONDONTWRITEBYTECODE": reads_only}


def _start_worker(parent: int) -> None:
    end_with_parent(parent)
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # or each would print a traceback


def end_with_parent(parent: int) -> None:
    """By a signal: a thread that watched would keep this process from forking in its turn."""
    ctypes.CDLL(None).prctl(_SET_PARENT_DEATH_SIGNAL, signal.SIGKILL)
    if os.getppid() != parent:
        os._exit(1)


class ThreadPool:
    """Several consumers may each run a chain on it, and then share its threads evenly."""

    def __init__(self, threads: int) -> None:
        self.count, self._executor = threads, ThreadPoolExecutor(threads)
        self.cores = threading.Semaphore(threads)
        """A producer holds one while it works, and so should any other thread that is as busy."""
        self._own = threading.local()
        self._chains: set[threading.Event] = set()

    def chain(
        self, produce: Callable[[Task], Iterable[Result]], tasks: Iterable[Task], depth: int
    ) -> Generator[Result, None, None]:
        """Everything that `produce` yields for each task, in order.

        A task runs at most `depth` results ahead of the consumer. The first error anywhere reaches
        the consumer at once, and closing this generator stops the producers.
        """
        stopped = threading.Event()
        errors: list[BaseException] = []
        running: deque[tuple[Future[None], queue.Queue[Result]]] = deque()

        def run(task: Task, outbox: queue.Queue[Result]) -> None:
            try:
                self._own.is_producer = True
                results, result = iter(produce(task)), None
                while result is not _END and not stopped.is_set():
                    with self.cores:
                        result = next(results, _END)
                    while not (stopped.is_set() or _offer(outbox, result)):
                        pass
            except BaseException as error:
                errors.append(error)

        def drain_first() -> Iterator[Result]:
            while not errors:
                with suppress(queue.Empty):
                    if (result := running[0][1].get(timeout=0.1)) is _END:
                        running.popleft()
                        return
                    yield result
            raise errors[0]

        self._chains.add(stopped)
        try:
            for task in tasks:
                outbox = queue.Queue[Result](depth + 1)
                running.append((self._executor.submit(run, task, outbox), outbox))
                while len(running) > 1 + self.count // len(self._chains):
                    yield from drain_first()
            while running:
                yield from drain_first()
        finally:
            stopped.set()
            self._chains.remove(stopped)
            wait([future for future, _ in running if not future.cancel()])

    @contextmanager
    def idle(self) -> Iterator[None]:
        """A producer that only waits lends its core out."""
        if is_producer := hasattr(self._own, "is_producer"):
            self.cores.release()
        try:
            yield
        finally:
            if is_producer:
                self.cores.acquire()

    def close(self) -> None:
        self._executor.shutdown()


def chain_in_threads(
    produce: Callable[[Task], Iterable[Result]], tasks: Iterable[Task], workers: int, depth: int
) -> Generator[Result, None, None]:
    """`ThreadPool.chain` on a pool of its own."""
    with closing(ThreadPool(workers)) as pool:
        yield from pool.chain(produce, tasks, depth)


def _offer(outbox: queue.Queue[Result], result: Result) -> bool:
    try:
        outbox.put(result, timeout=0.1)
    except queue.Full:
        return False
    return True
