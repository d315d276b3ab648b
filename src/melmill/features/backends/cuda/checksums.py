"""Launches checksums.cu."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from melmill.features.backends.cuda.runtime import Kernel, Launcher
from melmill.features.ragged import Array, Ragged

THREADS = 256
LONGEST_SHORT = 240
"""Up to this many bytes, XXH3 is another algorithm, which the kernel leaves out."""

SECRET = bytes.fromhex(  # XXH3's default
    "b8fe6c3923a44bbe7c01812cf721ad1cded46de9839097db7240a4a4b7b3671f"
    "cb79e64eccc0e578825ad07dccff7221b8084674f743248ee03590e6813a264c"
    "3c2852bb91c300cb88d0658b1b532ea371644897a20df94e3819ef46a9deacd8"
    "a8fa763fe39c343ff9dcbbc7c70b4f1d8a51e04bcdb45931c89f7ec9d9787364"
    "eac5ac8334d3ebc3c581a0fffa1363eb170ddd51b7f0da49d316552629d4689e"
    "2b16be587d47a1fc8ff8b8d17ad031ce45cb3a8f95160428afd7fbcabb4b407e"
)
_KEY_PLACES = ("SCRAMBLE_KEYS", 16), ("LAST_STRIPE_KEYS", 24), ("MERGE_KEYS", 32)


def _keys() -> NDArray[np.int64]:
    """The secret as words, and then the two stretches that are read from within words."""
    return np.frombuffer(SECRET + SECRET[121:185] + SECRET[11:75], "<i8").copy()


def kernel(value_bytes: int) -> Kernel:
    constants = ("THREADS", THREADS), ("VALUE_BYTES", value_bytes), ("LONGEST_SHORT", LONGEST_SHORT)
    source = Path(__file__).with_suffix(".cu")
    return Kernel(source, "checksums", (*constants, *_KEY_PLACES), THREADS * 8)


def checksums(launcher: Launcher, matrices: Ragged) -> Array:
    """The XXH3 of each float32 or float16 item, as int64. That of a short one is given as 0."""
    data = matrices.data
    row_bytes = data.shape[1] * data.element_size()
    bounds = launcher.upload(np.stack([matrices.starts, matrices.lengths], axis=1) * row_bytes)
    result = launcher.new((len(matrices),), np.int64)
    arguments = bounds, data, launcher.table(_keys), result
    launcher.launch(kernel(data.element_size()), len(matrices), THREADS, *arguments)
    return result
