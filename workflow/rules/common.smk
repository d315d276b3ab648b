import sys
from pathlib import Path

from snakemake.utils import min_version

min_version("9.27")

# A checkout runs its own code, whether or not some melmill is installed.
sys.path.insert(0, str(Path(str(workflow.current_basedir)).parent.parent / "src"))

from melmill.driver.config_text import as_typed
from melmill.driver.run import Run

RUN = Run.of(as_typed(config, workflow), workflow)
ENVIRONMENT = "../../envs/cpu.yaml" if RUN.settings.device == "cpu" else "../../envs/cuda.yaml"
# What leads to features goes before checks and manifests, so that no GPU or worker waits.
FIRST = 1


wildcard_constraints:
    shard=r"[^/]+",


CAPTIONS = {"index.html": "../report/page.rst", "report.json": "../report/facts.rst"}


def captioned(path):
    """What has a caption goes into `snakemake --report`."""
    caption = CAPTIONS.get(Path(path).name)
    return report(path, caption=caption, category="melmill") if caption else path
