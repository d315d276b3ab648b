from melmill.workflow.driver.progress import Progress
from tests.harness import mill


def test_progress_counts_this_runs_hours_and_projects_the_rest(tmp_path, demo):
    plan = mill(tmp_path, corpus=demo / "audio" / "dev").plan
    (shard,), layout = plan.shards, plan.layout
    assert Progress(plan).describe(elapsed=1) is None

    layout.receipt("normalize", shard.normalized).unlink()
    progress = Progress(plan)
    assert "left" not in progress.describe(elapsed=1)
    layout.progress("normalize", shard.normalized).parent.mkdir(exist_ok=True)
    layout.progress("normalize", shard.normalized).write_text("0.25")
    assert progress.describe(elapsed=100).endswith("0:05:00 left")
    assert f"{round(shard.group.seconds / 4 / 0.01)}x real time" in progress.describe(elapsed=0.01)
