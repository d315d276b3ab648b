"""What the installed torch was built for, read from its files: importing it takes seconds."""

import re
import runpy
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple, Self

Capability = tuple[int, int]


class TorchBuild(NamedTuple):
    version: str
    cuda: int | None
    """The major version, which is what the driver has to match."""
    machine_code: list[Capability]
    ptx: list[Capability]

    @classmethod
    def installed(cls) -> Self:
        spec = find_spec("torch")
        if not (spec and spec.origin):
            raise ModuleNotFoundError("No module named 'torch'")
        return cls.in_folder(Path(spec.origin).parent)

    @classmethod
    def in_folder(cls, package: Path) -> Self:
        about = runpy.run_path(str(package / "version.py"))
        header = package / "include/ATen/cuda/CUDAConfig.h"  # which lists nvcc's flags
        flags = header.read_text() if header.exists() else ""
        machine_code, ptx = (
            sorted(divmod(int(number), 10) for number in re.findall(rf"code={kind}_(\d+)", flags))
            for kind in ("sm", "compute")
        )
        cuda = int(about["cuda"].split(".")[0]) if about["cuda"] else None
        return cls(about["__version__"], cuda, machine_code, ptx)

    def runs_on(self, gpu: Capability) -> bool:
        """A build that was stripped of its headers gets the benefit of the doubt."""
        return (
            not (self.machine_code or self.ptx)
            or any(code[0] == gpu[0] and code <= gpu for code in self.machine_code)
            or any(code <= gpu for code in self.ptx)
        )
