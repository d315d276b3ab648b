import sys
from pathlib import Path

from snakemake.utils import min_version

min_version("9.27")

# A checkout works without being installed.
sys.path.append(str(Path(str(workflow.current_basedir)).parents[1] / "src"))

from melmill.driver.run import Run

RUN = Run(config, workflow)
ENVIRONMENT = "../../envs/cpu.yaml" if RUN.settings.device == "cpu" else "../../envs/cuda.yaml"


wildcard_constraints:
    shard=r"[^/]+",
