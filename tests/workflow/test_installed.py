"""melmill as a package, a module and a set of conda environments, away from the checkout."""

import os
import re
import shutil
import signal
import subprocess
import sys
import sysconfig
import tarfile
import time
import tomllib
import venv
from pathlib import Path

import pytest
import yaml
from packaging.requirements import Requirement

from melmill import bundled
from melmill.cli.run import snakemake_flags
from tests.conftest import program
from tests.harness import ROOT, Output, mill

CONDA_NAMES = {"pysoundfile": "soundfile", "python-xxhash": "xxhash", "pytorch-cpu": "torch"}


def call(*command, cwd, succeeds=True):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run(command, cwd=cwd, env=environment, **pipes)
    assert (done.returncode == 0) == succeeds, done.stdout
    return done.stdout


class Environment:
    """A new venv that borrows this one's libraries, though not its melmill."""

    def __init__(self, folder, *what):
        self.root = folder / "my venv"
        venv.create(self.root, symlinks=True)
        self.python, self.melmill = self.root / "bin/python", self.root / "bin/melmill"
        [self.packages] = self.root.glob("lib/python*/site-packages")
        (self.packages / "zz-borrowed.pth").write_text(sysconfig.get_path("purelib"))
        offline = ["--no-index", "--no-deps", "--no-build-isolation", "--no-compile"]
        call(self.python, "-m", "pip", "install", "--ignore-installed", *offline, *what, cwd=folder)

    def snakefile(self):
        code = "from melmill.bundled import SNAKEFILE; print(SNAKEFILE)"
        return Path(call(self.python, "-c", code, cwd=self.root).strip())


def contents(folder):
    files = (p for p in folder.rglob("*") if p.is_file() and "__pycache__" not in p.parts)
    return {path.relative_to(folder): path.read_bytes() for path in files}


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """The unpacked sdist."""
    folder = tmp_path_factory.mktemp("sdist")
    call(sys.executable, "-m", "hatchling", "build", "-t", "sdist", "-d", folder, cwd=ROOT)
    with tarfile.open(next(folder.glob("*.tar.gz"))) as sdist:
        sdist.extractall(folder, filter="data")
    return next(folder.glob("melmill-*/")).rename(folder / "my source")


@pytest.fixture(scope="module")
def installed(source, tmp_path_factory):
    """From a wheel, built from the sdist."""
    folder = tmp_path_factory.mktemp("wheel")
    call(sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", folder, cwd=source)
    return Environment(folder, *folder.glob("*.whl"))


@pytest.fixture
def project(demo, tmp_path):
    shutil.copytree(demo / "audio/dev", tmp_path / "my project/my audio")
    return tmp_path / "my project"


def test_the_wheel_holds_every_file(installed):
    package = installed.packages / "melmill"
    assert installed.snakefile() == package.resolve() / "_bundled/Snakefile"
    expected = set(contents(ROOT / "src/melmill")) | {Path("_bundled/Snakefile")}
    for folder in ("config", "envs", "profiles", "workflow"):
        expected |= {"_bundled" / Path(folder) / path for path in contents(ROOT / folder)}
    assert set(contents(package)) == expected


def test_init_and_run_do_the_main_job(installed, project, tmp_path):
    (project / "profiles/default").mkdir(parents=True)  # some other workflow's
    (project / "profiles/default/config.yaml").write_text("dry-run: true")
    config = project / "my config.yaml"
    call(installed.melmill, "init", config.name, cwd=project)
    edited = config.read_text().replace("corpus: null", "corpus: my audio")
    config.write_text(edited.replace("output: results", "output: my features"))
    assert "exists already" in call(installed.melmill, "init", config, cwd=project, succeeds=False)

    flags = ["--cores", "2", "--resources", "gpu=0", "--configfile", config.name, "-p"]
    said = call(installed.melmill, "run", *flags, cwd=project)

    assert str(installed.packages.resolve() / "melmill/workflow/job_main.py") in said
    [provided] = re.findall("Provided resources: .*", said)
    assert re.findall(r"(\w+)=", provided) == ["gpu"], "memory must not limit a local run"
    expected = mill(tmp_path / "expected", corpus=project / "my audio")
    assert Output(project / "my features").digests() == expected.digests()
    assert "is sound" in call(installed.melmill, "verify", "my features", cwd=project)


def test_a_git_url_installs_the_same_as_the_wheel(installed, source, project, tmp_path):
    git = program("git")
    repository = shutil.copytree(source, tmp_path / "my repository", symlinks=True)
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for command in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "All"]):
        call(git, *identity, *command, cwd=repository)
    from_git = Environment(tmp_path, f"git+{repository.as_uri()}")
    assert contents(from_git.packages / "melmill") == contents(installed.packages / "melmill")
    said = call(from_git.melmill, "run", "corpus=my audio", "--dry-run", "-p", cwd=project)
    assert "rule extract:" in said


def test_a_python_that_cluster_jobs_could_not_start_is_refused(installed, project, monkeypatch):
    monkeypatch.setenv("SLURM_CONF", os.devnull)
    flags = ["--profile", "slurm", "--dry-run", "--config", "corpus=my audio"]
    said = call(installed.melmill, "run", *flags, cwd=project, succeeds=False)
    assert "an environment whose path has no spaces" in said


def test_an_editable_install_makes_no_copy(source, tmp_path):
    editable = Environment(tmp_path, "--editable", source)
    assert editable.snakefile() == source.resolve() / "Snakefile"
    assert not [*editable.root.rglob("_bundled"), *source.rglob("_bundled")]


def test_the_catalogs_snakefile_has_the_default_target_and_profile(source, project):
    flags = ["--snakefile", source / "workflow/Snakefile", "--config", "corpus=my audio"]
    said = call(sys.executable, "-m", "snakemake", "--dry-run", "-p", *flags, cwd=project)
    assert "rule verdict:" in said
    assert str(source.resolve() / "src/melmill/workflow/job_main.py") in said, (
        "a clone runs its own code"
    )
    profile = Path(re.search(r"workflow specific profile (.+) for setting", said)[1])
    assert contents(profile) == contents(ROOT / "profiles/default")


def parent_workflow(project):
    """The Snakefile of the manual, with its config, in shards of one recording."""
    manual = (ROOT / "docs/installing.md").read_text()
    config, snakefile = re.search(r"```yaml\n(.*?)```\s+```python\n(.*?)```", manual, re.S).groups()
    (project / "config.yaml").write_text(config + "  device: cpu\n  shard_hours: 0.0015\n")
    return snakefile


def test_a_module_feeds_its_parent_and_resumes_after_a_kill(installed, project, tmp_path):
    changed = "use rule extract from melmill as melmill_extract with:\n    priority: 1\n"
    (project / "Snakefile").write_text(f"{parent_workflow(project)}\n\n{changed}")
    command = [installed.python, "-m", "snakemake", "--cores", "1", "--configfile", "config.yaml"]
    with (tmp_path / "said").open("w+") as log:
        run = subprocess.Popen(command, cwd=project, stdout=log, stderr=log, start_new_session=True)
        while not (finished := [*project.glob("my features/state/receipts/extract/*.json")]):
            assert run.poll() is None, (tmp_path / "said").read_text()
            time.sleep(0.05)
        os.killpg(run.pid, signal.SIGKILL)
        run.wait()
    finished = {path: path.stat().st_mtime_ns for path in finished if "-shards" not in path.name}

    call(*command, "--nolock", "--rerun-incomplete", cwd=project)

    output = Output(project / "my features")
    assert finished
    assert finished == {path: path.stat().st_mtime_ns for path in finished}
    assert "Nothing to be done" in call(*command, "--nolock", cwd=project)
    assert int((project / "cuts.txt").read_text()) == 3
    expected = mill(tmp_path / "expected", corpus=project / "my audio", shard_hours=0.0015)
    assert output.digests() == expected.digests()

    (project / "my audio/cards-004.txt").write_text("another transcript")
    said = call(*command, "--dry-run", "--", "cuts.txt", cwd=project)
    assert "rule count_cuts:" in said
    assert "rule melmill_extract:" not in said


def test_a_module_prefix_is_refused(project):
    prefixed = parent_workflow(project).replace("    config:", '    prefix: "x"\n    config:')
    (project / "Snakefile").write_text(prefixed)
    command = [sys.executable, "-m", "snakemake", "--dry-run", "--configfile", "config.yaml"]
    assert "takes no module prefix" in call(*command, cwd=project, succeeds=False)


@pytest.mark.parametrize(
    ("flags", "profile"),
    [
        (["--profile", "slurm"], bundled.SLURM_PROFILE),
        (["--profile=slurm"], bundled.SLURM_PROFILE),
        (["--profile", "workflow/profiles/slurm"], "workflow/profiles/slurm"),
        (["--profile", "mistyped/slurm"], "mistyped/slurm"),
    ],
)
def test_the_slurm_profile_goes_by_name_unless_the_user_has_one(
    tmp_path, monkeypatch, flags, profile
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "slurm").mkdir()  # of job logs, say
    shutil.copytree(bundled.SLURM_PROFILE, "workflow/profiles/slurm")
    assert snakemake_flags(flags)[-2:] == ["--profile", str(profile)]


@pytest.mark.parametrize("name", ["cpu", "cuda"])
def test_the_conda_environments_list_what_the_package_needs(name):
    *conda, pip = yaml.safe_load((ROOT / f"envs/{name}.yaml").read_text())["dependencies"]
    listed = map(Requirement, [*conda, *pip["pip"]])
    found = {CONDA_NAMES.get(r.name, r.name): r.specifier for r in listed}
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    del found["pip"], found["python"]
    assert found == {r.name: r.specifier for r in map(Requirement, project["dependencies"])}
