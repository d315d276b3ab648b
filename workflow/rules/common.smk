import sys
from pathlib import Path

from snakemake.utils import min_version

min_version("9.27")

# A checkout runs its own code, whether or not some melmill is installed.
sys.path.insert(0, str(Path(str(workflow.current_basedir)).parent.parent / "src"))

from melmill.workflow.start_and_exit import hasten

hasten()
from melmill.workflow.driver.run import Run

RUN = Run.of(config, workflow)
SETTINGS = RUN.settings
ENVIRONMENT = "../../envs/cpu.yaml" if SETTINGS.device == "cpu" else "../../envs/cuda.yaml"
# What leads to features goes before checks and manifests, so that no GPU waits. Validation
# comes next, or a manifest's job would take one of the cores that it is waiting for.
FIRST, NEXT = 2, 1


# On one host, a job takes a bundle of shards, and this is then the bundle's name.
wildcard_constraints:
    shard=r"[^/]+",


def optional(*names):
    """Those of these rules that the config asks for."""
    return [getattr(rules, name) for name in names if RUN.has(name)]


CAPTIONS = {"index.html": "../report/page.rst", "report.json": "../report/facts.rst"}


def captioned(path):
    """What has a caption goes into `snakemake --report`."""
    caption = CAPTIONS.get(Path(path).name)
    return report(path, caption=caption, category="melmill") if caption else path
