"""The script that the rules run, in an environment that need not have melmill installed."""

import gc
import os
import signal
import sys
from pathlib import Path

if __name__ == "__main__":
    # A job spreads its own work over its threads.
    for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
        os.environ[variable] = "1"
    os.environ.pop("HDF5_USE_FILE_LOCKING", None)  # it would overrule our choice not to lock

    gc.set_threshold(100_000)  # by default, the collector walks all of torch again and again

    # This copy of melmill. If it is installed, the packages beside it are only a last resort.
    folder = Path(__file__).resolve().parents[2]
    sys.path.insert(0 if folder.name == "src" else len(sys.path), str(folder))
    from melmill.base.allocator import keep_freed_memory
    from melmill.workflow import standby

    arguments, worker = sys.argv[1:], None
    if arguments[1].startswith(standby.OPTION):
        if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
            signal.signal(signal.SIGINT, signal.SIG_DFL)  # no traceback from every idle worker
        worker = standby.delegate(arguments.pop(1).removeprefix(standby.OPTION), arguments)

    from melmill.workflow.stages.runner import attempt
    from melmill.workflow.stages.worker import work

    keep_freed_memory()
    status = work(worker, arguments) if worker else 0 if attempt(arguments) else 1
    sys.stderr.flush()
    os.closerange(1, 3)  # whoever reads the run's output need not wait while the GPU is closed
    os._exit(status)  # the job's files are closed, and taking torch apart costs a second
