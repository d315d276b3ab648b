"""The life of a process that takes job after job."""

from collections.abc import Callable

from melmill.pipeline import devices
from melmill.store import SHARD_RULES, Plan
from melmill.workflow.stages.runner import attempt, peak_memory_mb
from melmill.workflow.standby import Worker

_MOST_MEMORY_TO_STAY_MB = 5000  # a process keeps some of what its jobs took


def work(worker: Worker, arguments: list[str] | None) -> int:
    """Returns the exit status."""
    while arguments:
        if not (plan := attempt(arguments)):
            worker.fail()
            return 1
        if devices.holds_exclusively():
            return 0  # the next job cannot open the GPU until this process has gone
        if peak_memory_mb() < _MOST_MEMORY_TO_STAY_MB:
            worker.offer()
        else:
            devices.release()
        worker.succeed()
        arguments = worker.next_job(_has_work_left(plan))
    devices.release()
    return 0


def _has_work_left(plan: Plan) -> Callable[[], bool]:
    receipts = [plan.layout.receipt(*job) for job in plan.jobs() if job[0] in SHARD_RULES.values()]

    def check() -> bool:
        while receipts and receipts[-1].exists():
            receipts.pop()
        return bool(receipts)

    return check
