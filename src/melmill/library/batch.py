"""From the tensors that users pass to the frontend's batches, and back."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from melmill.errors import ConfigError, require
from melmill.features.frontend import Frontend
from melmill.features.ragged import Ragged
from melmill.library.arguments import converted

Samples = torch.Tensor | NDArray[Any]
Items = Samples | Sequence[Samples]
Lengths = torch.Tensor | NDArray[np.integer[Any]] | Sequence[int]
Device = str | torch.device

_MOST_CHANNELS = 64


class Batch(NamedTuple):
    """Item `i` is `values[i, : lengths[i]]`, and the rest is zero. Both lie on one device.

    Calls return one. They take one too, or a tensor, a list, or a padded tensor and its `lengths`.

    >>> melmill.Fbank()([torch.zeros(16000), torch.zeros(8000)]).lengths
    tensor([100,  50])
    """

    values: torch.Tensor
    lengths: torch.Tensor


class ItemType(NamedTuple):
    """What a single item has to be."""

    ndim: int
    dtypes: tuple[torch.dtype, ...]
    wanted: str

    def check(self, tensor: torch.Tensor, batched: bool = False) -> None:
        require(
            isinstance(tensor, torch.Tensor),
            f"Expected a tensor, not {type(tensor).__name__}. Convert it with torch.as_tensor.",
        )
        require(
            tensor.ndim == self.ndim + batched and tensor.dtype in self.dtypes,
            f"Expected {self.wanted}, not {tensor.dtype} of shape {tuple(tensor.shape)}.",
        )
        require(
            not (tensor.requires_grad and torch.is_grad_enabled()),
            "melmill computes no gradients. Detach the input.",
        )

    def gather(self, items: Any, lengths: Lengths | None) -> tuple[Frontend, Ragged]:
        """One item, a list or a padded batch, with the frontend of the device that it lies on."""
        if isinstance(items, list | tuple):
            name = "Batch" if isinstance(items, Batch) else "list"  # a Batch is a tuple too
            require(lengths is None, f"A {name} has its own lengths. Give them only with a tensor.")
            return self.gather(*items) if isinstance(items, Batch) else self._gather_list(items)
        tensor: Any = items
        batched = getattr(tensor, "ndim", 0) > self.ndim
        self.check(tensor, batched)
        padded = tensor if batched else tensor[None]
        frontend, (count, width) = frontend_on(padded.device), padded.shape[:2]
        used = _on_device([width] * count if lengths is None else lengths, count, width, frontend)
        return frontend, Ragged.padded(padded.flatten(0, 1), np.arange(count) * width, width, used)

    def _gather_list(self, items: Sequence[torch.Tensor]) -> tuple[Frontend, Ragged]:
        require(len(items) > 0, "The list is empty. Give at least one tensor.")
        for item in items:
            self.check(item)
        require(
            len({(item.dtype, item.device, item.shape[1:]) for item in items}) == 1,
            "The list's tensors differ in dtype, device or columns. Make them alike.",
        )
        frontend, lengths = frontend_on(items[0].device), np.array([len(item) for item in items])
        # An item's padding is whatever follows it, so only the last needs any added.
        width, last = int(lengths.max()), items[-1]
        data = torch.cat([*items, last.new_zeros((width - len(last), *last.shape[1:]))])
        starts = np.cumsum(lengths) - lengths
        return frontend, Ragged.padded(data, starts, width, frontend.upload(lengths))


AUDIO = ItemType(
    1, (torch.int16, torch.float32), "mono audio of shape (samples,), in int16, float32 or float64"
)
FRAMES = ItemType(
    2, (torch.float16, torch.float32), "features of shape (frames, dim), in float16 or float32"
)


@cache
def _frontend(device: torch.device) -> Frontend:
    return Frontend(device)


def frontend_on(device: Device) -> Frontend:
    """Shared, so that the public classes hold only options and can be pickled."""
    there = converted("device", device, lambda d: torch.empty(0, device=d), "one that torch has")
    return _frontend(there.device)  # "cuda" means the current one


def as_tensor(name: str, value: Any) -> torch.Tensor:
    if isinstance(value, torch.Tensor):
        return value
    return converted(name, value, lambda given: torch.from_numpy(np.array(given)), "numbers")


def as_audio(audio: Any) -> Any:
    """With tensors for arrays and float32 for float64. All else is left for `AUDIO` to judge."""
    return _each(_as_samples, audio)


def as_frames(features: Any) -> Any:
    """The same for `FRAMES`."""
    return _each(partial(_from_numpy, "features"), features)


def _each(convert: Callable[[Any], Any], items: Any) -> Any:
    if isinstance(items, Batch):
        return Batch(convert(items.values), items.lengths)
    return list(map(convert, items)) if isinstance(items, list | tuple) else convert(items)


def _as_samples(samples: Any) -> Any:
    if isinstance(samples, np.ndarray):
        require(
            samples.ndim != 2 or not 0 < samples.shape[1] <= min(_MOST_CHANNELS, len(samples) - 1),
            f"An array of shape {samples.shape} looks like (samples, channels), and a batch is "
            "(items, samples). Pick a channel with [:, 0], or transpose it.",
        )
    return _from_numpy("audio", samples)


def _from_numpy(name: str, values: Any) -> Any:
    values = as_tensor(name, values) if isinstance(values, np.ndarray) else values
    is_double = isinstance(values, torch.Tensor) and values.dtype == torch.float64
    return values.float() if is_double else values


def as_batch(result: Ragged, dtype: torch.dtype = torch.float32) -> Batch:
    assert result.used is not None
    shape = len(result), int(result.lengths.max(initial=0)), *result.data.shape[1:]
    return Batch(result.data.reshape(shape).to(dtype), result.used)


def _on_device(lengths: Lengths, count: int, width: int, frontend: Frontend) -> torch.Tensor:
    lengths = as_tensor("lengths", lengths)
    fractional = lengths.is_floating_point() or lengths.dtype == torch.bool
    require(
        lengths.shape == (count,) and not (fractional and count),
        f"lengths must be {count} integers, one for each item, "
        f"not {lengths.dtype} of shape {tuple(lengths.shape)}.",
    )
    if not lengths.is_cpu and frontend.device.type != "cpu":
        return lengths.to(frontend.device)
    known = lengths.cpu().numpy().astype(np.int64)
    for index in np.flatnonzero((known < 0) | (known > width)):
        raise ConfigError(f"lengths[{index}] is {known[index]}, but the batch is {width} wide.")
    return frontend.upload(known)
