"""Runs what the manual shows, in a stand-in for a clone on which `make demo` has run."""

import re
import shutil
import sys
from contextlib import chdir

import pytest
import yaml

from melmill.config.load import load_settings
from tests import manual
from tests.harness import ROOT, mill

LINKED = ["Snakefile", "benchmarks", "config", "demo", "examples", "profiles", "tests", "workflow"]
TESTED_ELSEWHERE = {
    ("installing.md", "python"): "test_installed.py runs this Snakefile",
    ("installing.md", "yaml"): "test_installed.py gives it this config",
    ("icefall.md", "sh"): "test_icefall.py runs these in a recipe's folder",
}
INSTALLERS = ("pip ", "conda ")
"""They download gigabytes. test_installed.py does as pip would, and checks the conda files."""


def pages_with(language):
    pages = (page for page in manual.PAGES if manual.blocks(page, language))
    pages = [page for page in pages if (page.name, language) not in TESTED_ELSEWHERE]
    assert pages, f"no page has a block of {language}"
    return pytest.mark.parametrize("page", pages, ids=lambda page: str(page.relative_to(ROOT)))


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clone")
    for name in LINKED:
        (folder / name).symlink_to(ROOT / name)
    (folder / "src").symlink_to(ROOT / "src")
    (folder / ".venv").symlink_to(sys.prefix)
    (folder / "audio").symlink_to(ROOT / "demo/audio/dev")
    (folder / "site.yaml").write_text(manual.blocks(ROOT / "docs/clusters.md", "yaml")[0])
    shutil.copy(ROOT / "demo/config.yaml", folder / "my.yaml")
    with chdir(folder):
        mill(**yaml.safe_load((folder / "my.yaml").read_text()))
    return folder


@pages_with("python")
def test_the_python_examples_run(page, clone):
    (clone / "example.py").write_text("\n".join(manual.blocks(page, "python")))
    manual.run("python example.py", clone)


@pages_with("sh")
def test_the_commands_run(page, clone):
    for command in manual.commands(page):
        if command.startswith("make "):
            assert f"\n{command}\n" in (ROOT / ".ci/run").read_text()
        elif command.startswith("melmill init"):
            manual.run(f"mv my.yaml kept.yaml; {command}; mv kept.yaml my.yaml", clone)
        elif re.match(r"python -m (benchmarks|tests)\.", command):  # minutes each, or a GPU
            usage = manual.run(f"{command} --help", clone)
            assert all(flag in usage for flag in re.findall(r"--[\w-]+", command))
        elif "--profile" in command:  # test_slurm.py has the cluster
            manual.run(f"{command} --dry-run", clone)
        elif not command.startswith(INSTALLERS):
            manual.run(command, clone)


@pages_with("yaml")
def test_the_configs_are_accepted(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "conf").mkdir()
    (tmp_path / "conf/mfcc.conf").write_text("--use-energy=false\n")
    for block in manual.blocks(page, "yaml"):
        if not block.startswith("# site.yaml"):
            assert load_settings(yaml.safe_load(block)).corpus


@pytest.mark.parametrize("page", manual.PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere_and_blocks_name_their_language(page):
    text = page.read_text()
    assert set(re.findall(r"^```(\w*)$", text, re.M)[::2]) <= {"python", "sh", "text", "yaml"}
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", text):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.+)", target.read_text().lower(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings]
