"""The script that the rules run, in an environment that need not have melmill installed."""

import argparse
import logging
import os
import signal
import sys
from collections.abc import Callable
from pathlib import Path

log = logging.getLogger("melmill")


def main(succeed: Callable[[], object]) -> int:
    """`succeed` lets the next job begin while this one still gives its memory back."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("receipt", type=Path, help="OUTPUT/state/receipts/RULE/NAME.json")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--gpus", type=int, default=0)
    parser.add_argument("--log", type=Path, required=True)
    arguments = parser.parse_args()
    _log_to(arguments.log)
    if arguments.gpus:
        from melmill.pipeline import devices

        devices.claim()  # the driver takes about as long as the imports below

    from melmill.base.allocator import keep_freed_memory
    from melmill.errors import MelmillError
    from melmill.store import Layout
    from melmill.workflow.stages.runner import run_job

    keep_freed_memory()
    layout, rule, name = Layout.of_receipt(arguments.receipt)
    try:
        run_job(layout, rule, name, arguments.threads, arguments.gpus > 0)
        if not arguments.gpus or devices.usable_gpus().are_shareable:  # or the next job must wait
            succeed()
        return 0
    except MelmillError as error:
        log.error("%s", error)
    except OSError as error:
        log.error("The job %s %s failed: %s. Put that right and run again.", rule, name, error)
        log.info("It happened here:", exc_info=True)
    except Exception:
        log.exception("The job %s %s failed.", rule, name)
    return 1


def _log_to(path: Path) -> None:
    """Everything goes to the job's log, and warnings and errors to the terminal too."""
    from melmill.workflow.messages import LOG_FORMAT, terminal_handler

    path.parent.mkdir(parents=True, exist_ok=True)
    file = logging.FileHandler(path, "w", errors="replace")
    logging.basicConfig(format=LOG_FORMAT, handlers=[file, terminal_handler()])
    log.setLevel(logging.INFO)


if __name__ == "__main__":
    # A job spreads its own work over its threads.
    for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
        os.environ[variable] = "1"
    os.environ.setdefault("CUDA_DEVICE_MAX_CONNECTIONS", "2")  # the usual 8 take longer to open
    os.environ.pop("HDF5_USE_FILE_LOCKING", None)  # it would overrule our choice not to lock
    for unused in ("coverage", "scipy.linalg.cython_blas"):  # Numba would import them if it could
        sys.modules.setdefault(unused, None)  # type: ignore[arg-type]
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # or every thread would first finish its shard

    # This copy of melmill. If it is installed, the packages beside it are only a last resort.
    folder = Path(__file__).resolve().parents[2]
    sys.path.insert(0 if folder.name == "src" else len(sys.path), str(folder))
    from melmill.workflow.start_and_exit import hasten

    hasten()
    from melmill.workflow.forks import server

    is_server = sys.argv[1:2] == [server.FLAG]
    status = main(succeed=server.serve() if is_server else lambda: None)
    sys.stderr.flush()
    os._exit(status)  # the job's files are closed, and taking torch apart costs a second
