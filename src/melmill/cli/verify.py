"""Reads an output back, and names what is damaged."""

import os
from contextlib import nullcontext
from pathlib import Path

from melmill.base.locks import claim
from melmill.errors import MelmillError
from melmill.store import Layout, Plan
from melmill.store.verify import problems


def verify(output: Path) -> None:
    plan, count = Plan.load(Layout(output)), 0
    writable = os.access(plan.layout.state, os.W_OK)
    with claim(plan.layout.lock("run"), output) if writable else nullcontext():
        for problem in problems(plan, threads=min(8, os.cpu_count() or 1)):
            count += 1
            print(problem, flush=True)
    if count:
        cure = "Run" if writable else "Verify again with the right to write there, and run"
        raise MelmillError(f"Problems found: {count}. {cure} the workflow again to mend them.")
    print(f"{output} is sound: {len(plan.shards)} shards read back as written.")
