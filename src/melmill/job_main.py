"""The script that the rules run, in an environment that need not have melmill installed."""

import gc
import importlib
import os
import sys
from pathlib import Path

if __name__ == "__main__":
    # A job spreads its own work over its threads.
    for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
        os.environ[variable] = "1"

    gc.set_threshold(100_000)  # by default, the collector walks all of torch again and again

    # This copy of melmill, but not the packages beside it, which may be another environment's.
    sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
    bytecode = importlib.import_module("melmill.bytecode")
    standby = importlib.import_module("melmill.standby")
    del sys.path[0]

    arguments, worker = sys.argv[1:], None
    if arguments[1].startswith(standby.OPTION):
        worker = standby.delegate(arguments.pop(1).removeprefix(standby.OPTION), arguments)
    bytecode.keep_if_missing()

    from melmill.stages.runner import main

    status = main(arguments, worker)
    sys.stderr.flush()
    os.closerange(1, 3)  # whoever reads the run's output need not wait while the GPU is closed
    os._exit(status)  # the job's files are closed, and taking torch apart costs a second
