"""The arithmetic on ragged batches, and the one place that picks a backend for it."""

import logging
from collections.abc import Callable, Hashable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from melmill.audio.lengths import resampled_length
from melmill.errors import ConfigError, require
from melmill.features.backends.cuda import kernels
from melmill.features.backends.cuda.compiler import KernelUnavailable
from melmill.features.backends.cuda.memory import DeviceArray
from melmill.features.backends.cuda.runtime import Launcher
from melmill.features.filters import Sinc
from melmill.features.ragged import Array, Excerpts, Ragged, dtype_of
from melmill.features.types import FeatureType
from melmill.features.types.base import PADDING
from melmill.options import CmvnOptions, DeltaOptions

log = logging.getLogger(__name__)

Stats = NDArray[np.float64] | Array


class Frontend:
    """Takes batches on `device` and returns packed ones there. The kernels never wait for it.

    An item's result depends on that item alone. Several threads may share a frontend.
    """

    def __init__(self, device: Any = "cpu", launcher: Launcher | None = None) -> None:
        """With a `launcher`, the device is its own."""
        if not launcher and str(device).startswith("cuda"):
            import torch

            from melmill.features.backends.cuda.torch_gpu import Gpu

            require(torch.cuda.is_available(), "The device is cuda, but torch finds no GPU.")
            launcher = Gpu(device)
        self._device, self.launcher = device, launcher
        self._is_cpu = not launcher and str(device).startswith("cpu")
        self.backends: dict[str, str] = {}
        """By step: "cuda-kernel", "numba", or "torch" if torch did any of its work."""
        self._without_kernel: set[Hashable] = set()

    @property
    def device(self) -> Any:
        """As torch knows it. Like `tensor` and `upload`, this imports torch."""
        import torch

        return self.launcher.device if self.launcher else torch.device(self._device)

    def resample(
        self, audio: Ragged, source: int, target: int, lengths: ArrayLike | None = None
    ) -> Ragged:
        """Float32 with a full scale of 1, in Lhotse's lengths unless others are given."""
        sinc = Sinc.between(source, target)
        if lengths is not None:
            return self.resample_excerpts(Excerpts.whole(audio.unpadded(), lengths), sinc)
        excerpts = _whole(audio, lambda n: resampled_length(n, sinc.inputs, sinc.outputs))
        return self.resample_excerpts(excerpts, sinc)

    def features(
        self,
        audio: Ragged,
        options: FeatureType,
        keys: ArrayLike | None = None,
        warps: ArrayLike | None = None,
    ) -> Ragged:
        """`keys` seed each item's dither; `warps` override the VTLN factor for each item."""
        unstacked = options.unstacked
        frames = self.excerpt_features(_whole(audio, unstacked.num_frames), unstacked, keys, warps)
        if options.dynamic_range:
            return replace(frames, data=self._run("floored", None, frames, options))
        if options.needs_maximum:
            return self._finish(frames, options, audio.used)
        if options is unstacked:
            return frames
        return self.rows(_whole(frames, options.num_rows), options)

    def moments(self, features: Ragged) -> Array:
        """Each item's statistics in Kaldi's layout: float64, of shape (items, 2, dim + 1)."""
        return self._run("moments", None, self._checked_features(features))

    def normalize(
        self,
        features: Ragged,
        cmvn: CmvnOptions,
        global_stats: Stats | None = None,
        priors: Stats | None = None,
    ) -> Ragged:
        """`priors` has a matrix for each item. In online mode it holds the speaker's earlier
        totals, if any; in speaker and utterance mode, the statistics to apply."""
        features = self._checked_features(features)
        dim = features.data.shape[1]
        cmvn.check_dim(dim)
        if cmvn.mode == "none" or not cmvn.norm_means:
            return self.deltas(features, DeltaOptions(order=0))  # a copy, with zeros for padding
        if cmvn.mode == "utterance" and priors is None:
            priors = self.moments(features)

        overall = by_item = None
        if cmvn.mode in ("online", "global"):
            overall = self._statistics(global_stats, "global statistics", (2, dim + 1), True)
        if cmvn.mode in ("speaker", "utterance") or (cmvn.mode == "online" and priors is not None):
            applied = (features.lengths > 0) & (cmvn.mode != "online")
            shape = (len(features), 2, dim + 1)
            by_item = self._statistics(priors, "statistics for each item", shape, applied)
        if self._is_cpu and cmvn.is_online_mean and priors is None:
            return self._subtract_online_means(features, cmvn, overall)
        result = self._run("normalize", cmvn, features, cmvn, *map(self._sent, (overall, by_item)))
        return Ragged.packed(result, features.lengths, features.used)

    def deltas(self, features: Ragged, options: DeltaOptions) -> Ragged:
        features = self._checked_features(features)
        if options.order == 0 and features.used is None:
            return self._for_torch(features).compact()
        result = self._run("deltas", options, features, options)
        return Ragged.packed(result, features.lengths, features.used)

    def resample_excerpts(self, excerpts: Excerpts, sinc: Sinc) -> Ragged:
        result = self._run("resample", sinc, self._checked_audio(excerpts), sinc)
        return Ragged.packed(result, excerpts.counts, excerpts.used)

    def excerpt_features(
        self,
        excerpts: Excerpts,
        options: FeatureType,
        keys: ArrayLike | None,
        warps: ArrayLike | None,
    ) -> Ragged:
        """Takes `framewise` options, or `unstacked` ones if the items are whole.

        The frames come back as their `finish` takes them.
        """
        items = len(excerpts.held)
        keys = np.full(items, np.asarray(0 if keys is None else keys, np.uint64))
        warps = np.full(items, options.vtln_warp if warps is None else warps, float)
        result = self._run("features", options, self._checked_audio(excerpts), options, keys, warps)
        if options.needs_maximum:
            beyond = excerpts.firsts + excerpts.counts > options.computed_frames(excerpts.totals)
            last_rows = (np.cumsum(excerpts.counts) - 1)[beyond & (excerpts.counts > 0)]
            if len(last_rows):
                self.tensor(result).index_fill_(0, self.upload(last_rows), PADDING)
        return Ragged.packed(result, excerpts.counts, excerpts.used)

    def rows(self, frames: Excerpts, options: FeatureType) -> Ragged:
        """Stacks frames."""
        frames = replace(frames, held=self._checked_features(frames.held))
        result = self._run("rows", None, frames, options)
        return Ragged.packed(result, frames.counts, frames.used)

    def upload(self, array: NDArray[Any]) -> Array:
        import torch

        if self.launcher is None:
            return torch.tensor(array, device=self.device)
        return self.tensor(self.launcher.upload(array))

    def tensor(self, array: Array) -> Array:
        import torch

        return self.launcher.tensor(array) if self.launcher else torch.as_tensor(array)

    def _subtract_online_means(self, features: Ragged, cmvn: CmvnOptions, stats: Array) -> Ragged:
        """The usual CMVN on the CPU. Given NumPy's arrays, it spares a job the import of torch."""
        from melmill.features.backends.numba.frames import subtract_online_means

        self.backends["normalize"] = "numba"
        result = subtract_online_means(features.unpadded(), cmvn, stats)
        if not isinstance(features.data, np.ndarray):
            result = _spread(self.tensor(result), features.lengths, features.used)
        return Ragged.packed(result, features.lengths, features.used)

    def _for_torch(self, batch: Any) -> Any:
        if isinstance(batch, Excerpts):
            return replace(batch, held=self._for_torch(batch.held))
        return replace(batch, data=self.tensor(batch.data))

    def _run(
        self, step: str, settings: Hashable, batch: Ragged | Excerpts, *arguments: Any
    ) -> Array:
        if self.launcher is not None and (step, settings) not in self._without_kernel:
            try:
                result = getattr(kernels, step)(self.launcher, batch, *arguments)
            except KernelUnavailable as reason:
                log.warning("torch computes the step '%s', more slowly. %s", step, reason)
                self._without_kernel.add((step, settings))
            else:
                self.backends.setdefault(step, "cuda-kernel")
                return result
        self.backends[step] = "torch"
        from melmill.features.backends import torch as in_torch

        given = (self.tensor(a) if isinstance(a, DeviceArray) else a for a in arguments)
        result = getattr(in_torch, step)(self._for_torch(batch).unpadded(), *given)
        if batch.used is None or step == "moments":
            return result
        room = batch.lengths if isinstance(batch, Ragged) else batch.counts
        return _spread(result, room, batch.used)

    def _finish(self, frames: Ragged, options: FeatureType, samples: Array | None) -> Ragged:
        """`samples` are the true lengths of a padded batch."""
        import torch

        frames = self._for_torch(frames)
        owners = torch.repeat_interleave(self.upload(frames.lengths), output_size=len(frames.data))
        if samples is not None:
            ends = self.upload(frames.starts) + options.computed_frames(samples)
            beyond = torch.arange(len(owners), device=self.device) >= ends[owners]
            frames.data.masked_fill_(beyond[:, None], PADDING)
        maxima = frames.data.new_full((len(frames),), PADDING)
        maxima.scatter_reduce_(0, owners, frames.data.amax(dim=1), "amax")
        return replace(frames, data=options.finish(frames.data, maxima[owners, None]))

    def _statistics(
        self, stats: Stats | None, what: str, shape: tuple[int, ...], must_count: ArrayLike
    ) -> Array:
        if stats is None:
            raise ConfigError(f"This CMVN mode needs {what}.")
        require(
            tuple(stats.shape) == shape,
            f"The {what} have shape {tuple(stats.shape)}, but these features need {shape}.",
        )
        if isinstance(stats, DeviceArray):
            return stats
        if not getattr(stats, "is_cpu", True):
            return self.tensor(stats).to(self.device).double().contiguous()
        values = np.ascontiguousarray(stats, np.float64)
        empty = (values[..., 0, -1] < 1) & np.asarray(must_count)
        require(not empty.any(), f"The {what} count no frames, so they have no mean.")
        return values

    def _sent(self, stats: Stats | None) -> Array:
        """To the device, if they are still NumPy's."""
        if not isinstance(stats, np.ndarray):
            return stats
        return self.launcher.upload(stats) if self.launcher else self.upload(stats)

    def _checked_audio(self, excerpts: Excerpts) -> Excerpts:
        if excerpts.counts.shape != excerpts.totals.shape or excerpts.counts.min(initial=0) < 0:
            raise ValueError("Each item needs one output length, which must not be negative.")
        held = self._checked(excerpts.held, 1, ("int16", "float32"))
        return excerpts if held is excerpts.held else replace(excerpts, held=held)

    def _checked_features(self, features: Ragged) -> Ragged:
        return self._checked(features, 2, ("float32",))

    def _checked(self, batch: Ragged, ndim: int, dtypes: tuple[str, ...]) -> Ragged:
        """A kernel would read whatever lies at the addresses that it is given."""
        data, ends = batch.data, batch.starts + batch.lengths
        is_own = isinstance(data, np.ndarray if self._is_cpu else DeviceArray)
        is_here = is_own or data.device.type == self.device.type
        if len(data.shape) != ndim or dtype_of(data) not in dtypes or not is_here:
            raise ValueError(
                f"Expected a {ndim}-D tensor of {' or '.join(dtypes)} on {self.device}, "
                f"not a {data.ndim}-D tensor of {data.dtype} on {data.device}."
            )
        least = np.minimum(batch.starts, batch.lengths).min(initial=0)
        if least < 0 or ends.max(initial=0) > len(data):
            raise ValueError(f"An item lies outside the batch's data, of length {len(data)}.")
        is_fit = is_own or (data.is_contiguous() and not data.requires_grad)
        return batch if is_fit else replace(batch, data=data.detach().contiguous())


def _whole(audio: Ragged, outputs_of: Callable[[Any], Any]) -> Excerpts:
    used = None if audio.used is None else outputs_of(audio.used)
    return Excerpts.whole(audio, outputs_of(audio.lengths), used)


def _spread(packed: Array, room: NDArray[np.int64], used: Array) -> Array:
    """Items that lie end to end, each padded with zeros to fill its room."""
    if len(packed) == room.sum():
        return packed
    padded = packed.new_zeros((int(room.sum()), *packed.shape[1:]))
    places = Ragged.packed(padded, room, used).unpadded()
    for place, item in zip(places, Ragged.packed(packed, places.lengths), strict=True):
        place.copy_(item)
    return padded
