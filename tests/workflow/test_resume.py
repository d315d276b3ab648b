"""The same command finishes a run that was killed, and the bytes do not show it."""

import os
import shutil
import signal
import subprocess
import time
from contextlib import suppress

import psutil
import pytest

from tests.conftest import missing
from tests.harness import Output, mill, snakemake, snakemake_command


def start(folder, config):
    command = snakemake_command(folder, config, "--cores", "1")
    return psutil.Popen(command, cwd=folder, stderr=subprocess.DEVNULL, start_new_session=True)


def worker_of(run, rule, after=lambda: True):
    """Waits for a job of `rule`, and holds it still."""
    while run.poll() is None:
        for child in run.children(recursive=True):
            with suppress(psutil.Error):
                words = child.cmdline()
                if words[1:2] == ["-P"] and f"/receipts/{rule}/" in words[3] and after():
                    child.suspend()
                    return child
        time.sleep(0.005)
    pytest.fail(f"the run ended with no job of the rule {rule}")


@pytest.mark.parametrize(
    ("rule", "victims"), [("extract", "both"), ("normalize", "snakemake"), ("validate", "worker")]
)
def test_a_killed_run_resumes_to_the_same_bytes(tmp_path, config, rule, victims):
    output = Output(tmp_path / "results")

    def receipts(rule):
        return list((output.root / "state" / "receipts" / rule).glob("*.json"))

    run = start(tmp_path, config)
    worker = worker_of(run, rule, after=lambda: len(receipts(rule)) == 1)
    if victims == "both":
        refused = snakemake(tmp_path, config, succeeds=False)
        assert "Another run is working on results" in refused.said
        os.killpg(run.pid, signal.SIGKILL)
        shutil.rmtree(tmp_path / ".snakemake")
        (output.root / "raw" / "shards" / ".0123456789abcdef.melmill-tmp").write_text("half")
    elif victims == "snakemake":
        run.kill()
        worker.resume()  # it races the next run for its shard
    else:
        worker.kill()
    assert run.wait() != 0

    done = [receipt for stage in ("extract", "normalize") for receipt in receipts(stage)]
    before = {receipt: receipt.read_text() for receipt in done}
    resumed = snakemake(tmp_path, config)
    assert resumed.ran.count(rule) <= 1
    assert {receipt: receipt.read_text() for receipt in done} == before
    assert resumed.digests() == mill(tmp_path / "undisturbed", **config).digests()
    assert not list(output.root.rglob("*.melmill-tmp"))


@pytest.fixture
def small_disk(tmp_path):
    folder = tmp_path / "results"
    folder.mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=16m", "tmpfs", folder]
    if subprocess.run(mount, capture_output=True).returncode:
        missing("the right to mount a small file system")
    yield folder
    subprocess.run(["umount", "--lazy", folder], check=True)


def test_a_full_disk_is_foreseen_or_survived(tmp_path, config, small_disk):
    def fill(leaving):
        (small_disk / "filler").write_bytes(bytes(shutil.disk_usage(small_disk).free - leaving))

    fill(leaving=1 << 20)
    assert "GB free, and this run needs" in snakemake(tmp_path, config, succeeds=False).said
    (small_disk / "filler").unlink()

    run = start(tmp_path, config)
    worker = worker_of(run, "extract")
    fill(leaving=1 << 17)
    worker.resume()
    assert run.wait() != 0
    assert not list(small_disk.rglob("*.h5"))
    assert "No space left" in "".join(log.read_text() for log in small_disk.rglob("*.log"))

    (small_disk / "filler").unlink()
    assert snakemake(tmp_path, config).digests() == mill(tmp_path / "roomy", **config).digests()
