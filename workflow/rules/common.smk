import sys
from pathlib import Path

from snakemake.utils import min_version

min_version("9.27")

# A checkout runs its own code, whether or not some melmill is installed.
sys.path.insert(0, str(Path(str(workflow.current_basedir)).parent.parent / "src"))

from melmill.workflow.driver.config_text import as_typed
from melmill.workflow.driver.run import Run

RUN = Run.of(as_typed(config, workflow), workflow)
SETTINGS = RUN.settings
ENVIRONMENT = "../../envs/cpu.yaml" if SETTINGS.device == "cpu" else "../../envs/cuda.yaml"
# What leads to features goes before checks and manifests, so that no GPU or worker waits.
FIRST = 1


wildcard_constraints:
    shard=r"[^/]+",


# Inputs are `ancient`: a file's name says what it was made from, and its time says nothing.
def of_all(outputs, *copies, splits=None):
    """A rule's outputs for every shard."""
    shards = [shard for copy in copies for shard in RUN.shards(copy, splits)]
    return ancient(expand(outputs, shard=shards))


def of_same(outputs, copy):
    """A rule's outputs for the job's own shard."""
    return lambda job: ancient(expand(outputs, shard=RUN.plan.shard(job.shard).name(copy)))


CAPTIONS = {"index.html": "../report/page.rst", "report.json": "../report/facts.rst"}


def captioned(path):
    """What has a caption goes into `snakemake --report`."""
    caption = CAPTIONS.get(Path(path).name)
    return report(path, caption=caption, category="melmill") if caption else path
