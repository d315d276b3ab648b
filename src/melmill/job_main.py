"""The script that the rules run, in an environment that need not have melmill installed.

job_main.py RECEIPT [--standby=RUN] --log FILE ...   does a job, or has a worker do it
job_main.py COUNT --standby=RUN                      starts workers
"""

import gc
import importlib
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

    # This copy of melmill, but not the packages beside it, which may be another environment's.
    sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
    standby = importlib.import_module("melmill.standby")
    del sys.path[0]

    arguments, worker = sys.argv[1:], None
    if arguments[1].startswith(standby.OPTION):
        if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
            signal.signal(signal.SIGINT, signal.SIG_DFL)  # no traceback from every idle worker
        run = arguments.pop(1).removeprefix(standby.OPTION)
        if arguments[0].isdigit():
            worker = standby.recruit(run, int(arguments.pop()))
        else:
            worker = standby.delegate(run, arguments)

    from melmill import allocator, bytecode

    allocator.keep_freed_memory()
    bytecode.keep_if_missing()
    if worker:
        from melmill.stages.worker import prepare, work

        status = work(worker, arguments or prepare(worker))
    else:
        from melmill.stages.runner import attempt

        status = 0 if attempt(arguments) else 1
    sys.stderr.flush()
    os.closerange(1, 3)  # whoever reads the run's output need not wait while the GPU is closed
    os._exit(status)  # the job's files are closed, and taking torch apart costs a second
