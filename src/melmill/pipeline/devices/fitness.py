"""Which of this host's GPUs the installed torch can use, and what keeps it from the others."""

from functools import cache
from typing import NamedTuple

from melmill.pipeline.devices import libcuda
from melmill.pipeline.devices.libcuda import ComputeMode, DriverError, Gpu
from melmill.pipeline.devices.torch_build import TorchBuild

NONE_VISIBLE = "No GPU is visible. If there is one, check its driver and CUDA_VISIBLE_DEVICES."
_BUILDS = "https://pytorch.org/get-started"


class UsableGpus(NamedTuple):
    usable: list[Gpu]
    obstacle: str = ""
    """What rules out the others, and the cure. Empty if there are no others."""

    @property
    def are_shareable(self) -> bool:
        return all(gpu.mode == ComputeMode.SHARED for gpu in self.usable)


@cache
def usable_gpus() -> UsableGpus:
    try:
        if not libcuda.start():
            return UsableGpus([])
        if obstacle := _obstacle_to_all(torch := TorchBuild.installed()):
            return UsableGpus([], obstacle)
        obstacles = {gpu: _obstacle_to(gpu, torch) for gpu in libcuda.visible_gpus()}
    except DriverError as error:
        cure = "See what nvidia-smi says; after an update of the driver, reboot."
        return UsableGpus([], f"NVIDIA's driver fails with {error}. {cure}")
    usable = [gpu for gpu, obstacle in obstacles.items() if not obstacle]
    return UsableGpus(usable, " ".join(filter(None, dict.fromkeys(obstacles.values()))))


def _obstacle_to_all(torch: TorchBuild) -> str:
    if not torch.cuda:
        return f"torch {torch.version} was built without CUDA. Install a CUDA build ({_BUILDS})."
    major, minor = libcuda.cuda_version()
    if major < torch.cuda:
        return (
            f"NVIDIA's driver is too old: it has CUDA {major}.{minor}, and torch {torch.version} "
            f"needs {torch.cuda}. Update it, or install a torch for CUDA {major} ({_BUILDS})."
        )
    return ""


def _obstacle_to(gpu: Gpu, torch: TorchBuild) -> str:
    if not torch.runs_on(gpu.capability):
        major, minor = gpu.capability
        too_old = gpu.capability < min(torch.machine_code + torch.ptx)
        age, other = ("old", "an older") if too_old else ("new", "a newer")
        return (
            f"{gpu.name}, of compute capability {major}.{minor}, is too {age} for torch "
            f"{torch.version}. Install a torch for {other} CUDA ({_BUILDS})."
        )
    if gpu.mode == ComputeMode.PROHIBITED:
        return f"GPU {gpu.ordinal} admits no process. Change that with nvidia-smi --compute-mode."
    return ""
