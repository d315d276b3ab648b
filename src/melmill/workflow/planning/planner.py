"""Plans a run without writing anything, and puts the plan into effect when the run begins."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from melmill.base import Workers
from melmill.config import Settings
from melmill.store import Layout, Plan
from melmill.store.exports import chosen_exports
from melmill.workflow.planning.inventory import InventoryBuilder, check_speakers
from melmill.workflow.planning.naming import make_plan
from melmill.workflow.planning.ownership import Ownership, refuse_second_config


class Planner:
    def __init__(
        self, settings: Settings, workers: int, meanwhile: Callable[[], object] = lambda: None
    ) -> None:
        """`meanwhile` is called if planning takes a while. It may start threads."""
        chosen_exports(settings)  # refuses them before the corpus is read
        layout = Layout(Path(settings.output))
        self.previous = previous = Plan.load(layout) if layout.plan.exists() else None
        pool = Workers(workers, waits=False, on_start=meanwhile)
        self._builder = InventoryBuilder(settings, layout, previous, pool)
        check_speakers(settings, self._builder.inventory)
        self.plan = plan = make_plan(settings, layout, self._builder.inventory, previous)
        self.ownership = Ownership(plan, previous)
        if settings.corpus:
            if previous:
                refuse_second_config(plan, previous)
            pending = (
                rule for rule in plan.deliverables if not plan.is_done(rule, plan.receipts[rule])
            )
            self.ownership.refuse_to_replace(pending)

    def commit(self, on_gpus: bool) -> None:
        """The caller holds the output's lock."""
        plan = self.plan
        self._builder.save()
        if self.previous:
            self._withdraw_outdated(self.previous)
            if _divided(self.previous) != _divided(plan):
                self.previous.archive()
        if not on_gpus:  # cluster jobs learn of gpu=0 only from the plan
            plan = replace(plan, settings=replace(plan.settings, device="cpu"))
        plan.save()

    def _withdraw_outdated(self, previous: Plan) -> None:
        """A manifest or report that describes another plan must not pass for this one's."""
        for rule, name in previous.receipts.items():
            # The config may name the published statistics as its `stats`.
            if self.plan.receipts.get(rule) != name and rule != "publish_stats":
                ours = [p for p in previous.outputs(rule) if self.ownership.is_ours(rule, p)]
                for path in (previous.receipt(rule), *ours):
                    path.unlink(missing_ok=True)


def _divided(plan: Plan) -> list[str]:
    return [shard.raw for shard in plan.shards]
