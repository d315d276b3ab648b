"""The same command finishes a run that was killed, and the bytes do not show it."""

import os
import re
import shutil
import signal
import subprocess
import time
from contextlib import suppress

import psutil
import pytest

from melmill.base.locks import claim
from melmill.errors import MelmillError
from melmill.store.layout import Layout
from tests.conftest import missing, program
from tests.harness import Output, mill, snakemake, snakemake_command


class HeldRun:
    """A real run, in which each job of `rule` waits at its lock until it is let through."""

    def __init__(self, folder, config, rule, like):
        layout = Layout(folder / "results")
        paths = [layout.lock(f"{r}-{name}") for r, name in like.plan.jobs() if r == rule]
        self.locks = {str(path): claim(path, layout.root) for path in paths}
        self.said = folder / "said"
        with self.said.open("w") as said:
            self.snakemake = psutil.Popen(
                snakemake_command(folder, config, "--cores", "1"),
                cwd=folder,
                stderr=said,
                start_new_session=True,
                preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # as at a terminal
            )

    def next_worker(self):
        while self.snakemake.poll() is None:
            for process in psutil.process_iter():
                with suppress(psutil.Error, ProcessLookupError):
                    if os.getpgid(process.pid) == self.snakemake.pid:
                        for file in process.open_files():
                            if file.path in self.locks:
                                self.waited_for = file.path
                                return process
            time.sleep(0.01)
        pytest.fail("the run ended before the job")

    def let_through(self):
        self.locks.pop(self.waited_for).close()


@pytest.mark.parametrize(
    ("rule", "victims"),
    [
        ("extract", "both"),
        ("normalize", "snakemake"),
        ("normalize", "worker"),
        ("validate", "worker"),
    ],
)
def test_a_killed_run_resumes_to_the_same_bytes(tmp_path, config, rule, victims):
    output, undisturbed = Output(tmp_path / "results"), mill(tmp_path / "undisturbed", **config)
    run = HeldRun(tmp_path, config, rule, undisturbed)
    first = run.next_worker()
    run.let_through()
    worker = run.next_worker()
    assert worker == first, "one job does both shards"

    if victims == "both":
        refused = snakemake(tmp_path, config, succeeds=False)
        assert "Another run is working on results" in refused.said
        os.killpg(run.snakemake.pid, signal.SIGKILL)
        shutil.rmtree(tmp_path / ".snakemake")
        (output.root / "raw" / "shards" / ".0123456789abcdef.melmill-tmp").write_text("half")
    elif victims == "snakemake":
        run.snakemake.kill()  # its job races the next run for the shard
    else:
        worker.kill()
    assert run.snakemake.wait() != 0
    assert ("A job ended early (Killed)" in run.said.read_text()) == (victims == "worker")

    receipts = (output.root / "state" / "receipts").glob("*/*.json")
    before = {r: r.read_text() for r in receipts if r.parent.name in ("extract", "normalize")}
    run.let_through()
    resumed = snakemake(tmp_path, config)
    assert resumed.ran.count(rule) <= 1
    assert before
    assert {receipt: receipt.read_text() for receipt in before} == before
    assert resumed.digests() == undisturbed.digests()
    assert not list(output.root.rglob("*.melmill-tmp"))


def test_an_interrupted_run_clears_up_after_a_writer_that_is_slow_to_die(tmp_path, config):
    run = HeldRun(tmp_path, config, "extract", mill(tmp_path / "undisturbed", **config))
    run.next_worker()
    half = tmp_path / "results" / "raw" / "shards" / ".0123456789abcdef.melmill-tmp"
    writer = claim(half, tmp_path)
    os.killpg(run.snakemake.pid, signal.SIGINT)
    time.sleep(1.5)
    writer.close()
    assert run.snakemake.wait() != 0
    assert not half.exists()


@pytest.fixture
def small_disk(tmp_path):
    folder = tmp_path / "results"
    folder.mkdir()
    mount = [program("mount"), "-t", "tmpfs", "-o", "size=16m", "tmpfs", folder]
    if subprocess.run(mount, capture_output=True).returncode:
        missing("the right to mount a small file system")
    yield folder
    subprocess.run(["umount", "--lazy", folder], check=True)


def test_a_full_disk_is_foreseen_or_survived(tmp_path, config, small_disk):
    def fill(leaving):
        (small_disk / "filler").write_bytes(bytes(shutil.disk_usage(small_disk).free - leaving))

    fill(leaving=1 << 20)
    refusal = snakemake(tmp_path, config, succeeds=False).said.splitlines()[-1]
    assert re.match(r"melmill: The disk of results needs 1.\d+ MB .* only 1.05 MB free", refusal)
    (small_disk / "filler").unlink()

    roomy = mill(tmp_path / "roomy", **config)
    run = HeldRun(tmp_path, config, "extract", roomy)
    run.next_worker()
    fill(leaving=1 << 17)
    run.let_through()
    assert run.snakemake.wait() != 0
    run.locks.popitem()[1].close()
    assert not list(small_disk.rglob("*.h5"))
    assert "No space left" in run.said.read_text()
    assert "Traceback" not in run.said.read_text()

    (small_disk / "filler").unlink()
    assert snakemake(tmp_path, config).digests() == roomy.digests()


def test_a_read_only_output_is_refused_in_a_line(tmp_path, config, small_disk):
    subprocess.run(["mount", "-o", "remount,ro", small_disk], check=True)
    with pytest.raises(MelmillError, match="results cannot be written: Read-only file system"):
        mill(small_disk, **config)
