import pytest

from melmill.base.wording import size
from melmill.workflow.driver.progress import Progress
from melmill.workflow.messages import errors_in
from tests.harness import mill


def test_progress_counts_this_runs_audio_and_projects_the_rest(tmp_path, config, said, monkeypatch):
    plan = mill(tmp_path / "out", **config).plan
    shard, layout = plan.shards[1], plan.layout
    receipt = layout.receipt("normalize", shard.normalized)
    receipt.unlink()
    monkeypatch.setattr("time.monotonic", lambda: 0)
    progress = Progress(plan, as_bars=False)

    def lines(at):
        said.clear()
        progress.update(at)
        return said.messages

    assert lines(40) == [], "no job has begun"
    progress.job_began(layout.log("normalize", "some-shards"))
    assert lines(50) == [f"normalize: {plan.shards[0].group.seconds:.1f} s of 26.0 s"]
    assert lines(60) == []
    layout.progress("normalize", shard.normalized).parent.mkdir(exist_ok=True)
    layout.progress("normalize", shard.normalized).write_text("0.25")
    assert lines(100)[0].endswith("0x real time, 5.0 min left")
    receipt.touch()
    assert lines(101) == [
        f"normalize: {shard.group.seconds:.1f} s of audio in 101.0 s, 0x real time"
    ]
    assert lines(200) == []


def test_the_errors_of_a_jobs_log_are_found():
    log = (
        "2030-01-02 03:04:05,678 INFO Computing on cpu.\n"
        "2030-01-02 03:04:06,000 ERROR The job failed:\n  for this reason\n"
        "2030-01-02 03:04:06,001 INFO It happened here:\nTraceback\n"
    )
    assert errors_in(log) == ["The job failed:\n  for this reason"]


@pytest.mark.parametrize(
    ("count", "text"),
    [
        (0, "0 bytes"),
        (999, "999 bytes"),
        (1500, "1.5 kB"),
        (999_999, "1 MB"),
        (1.7284e12, "1.73 TB"),
    ],
)
def test_sizes_are_as_people_write_them(count, text):
    assert size(count) == text
