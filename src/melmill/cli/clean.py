"""Lists superseded shards, then deletes them."""

import sys
from pathlib import Path

from melmill.base.locks import claim
from melmill.base.wording import counted, size
from melmill.errors import MelmillError
from melmill.store import Layout, Plan
from melmill.store.superseded import superseded


def clean(output: Path, dry_run: bool, yes: bool) -> None:
    layout, asks = Layout(output), sys.stdin.isatty() and not yes
    Plan.load(layout)  # refuses a folder that is no output, before a lock is made in it
    with claim(layout.lock("run"), output):
        files = superseded(plan := Plan.load(layout))
        if not files:
            print("Nothing is superseded.")
            return
        print(*files, sep="\n")
        summary = f"{counted(len(files), 'file')}, {size(sum(f.stat().st_size for f in files))}"
        print(f"{'Would delete' if dry_run else 'To delete'}: {summary}.", flush=True)
        if not all(plan.is_done(*job) for job in plan.jobs()):
            cause = "The last run failed or is unfinished, so these may be the only good shards."
            if not (asks or dry_run):
                raise MelmillError(f"{cause} Finish a run, or clean at a terminal without --yes.")
            print(cause, file=sys.stderr)
        if dry_run or (asks and input("Go ahead? [y/N] ").lower() not in ("y", "yes")):
            return
        for file in files:
            file.unlink()
    print(f"Deleted {summary}.")
