"""Fbank, MFCC, spectrograms and Whisper's log-mel."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any, ClassVar, Literal, Self, Unpack

import numpy as np
import torch
from numpy.typing import NDArray

from melmill.errors import require
from melmill.features.dither import dither_key
from melmill.features.streaming import FeatureStream, StackedStream
from melmill.features.types import feature_type
from melmill.library import arguments
from melmill.library.arguments import (
    FbankKeywords,
    MfccKeywords,
    PathLike,
    SpectrogramKeywords,
    WhisperKeywords,
)
from melmill.library.batch import (
    AUDIO,
    Batch,
    Device,
    Items,
    Lengths,
    as_audio,
    as_batch,
    frontend_on,
)
from melmill.library.module import FeatureModule
from melmill.library.output import finished_plan
from melmill.library.stream import Stream
from melmill.options import FeatureOptions

Preset = Literal["lhotse", "kaldi"]
Warps = Sequence[float] | NDArray[np.floating[Any]] | torch.Tensor


class Features:
    _type: ClassVar[str]
    _keywords: ClassVar[type]

    def __init__(self, preset: str, dtype: torch.dtype, options: Mapping[str, Any]) -> None:
        arguments.check_keywords(options, self._keywords, type(self).__name__, "features")
        require(
            dtype in (torch.float16, torch.float32),
            f"dtype is {dtype}; choose torch.float32 or torch.float16.",
        )
        self._described = feature_type(preset, self._type, **options)
        self._described.mel_bank()  # refuses empty filters
        require(
            dtype == torch.float32 or self._described.use_log_fbank or self._described.is_classic,
            "float16 cannot hold values without the logarithm. Choose torch.float32.",
        )
        self._dtype = dtype

    def __getstate__(self) -> dict[str, Any]:
        """Pickles name only `melmill.library` and `melmill.options`, which never move."""
        state = vars(self) | {"_options": FeatureOptions(**asdict(self._described))}
        return {name: value for name, value in state.items() if name != "_described"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _described=feature_type(**vars(state["_options"])))

    @classmethod
    def from_output(cls, output: PathLike) -> Self:
        """With the options and the dtype of a finished output's raw features."""
        settings = finished_plan(output).settings
        kind = settings.features.type
        require(
            kind == cls._type,
            f"{output} has features of type {kind}. Use {BY_TYPE[kind].__name__}.from_output.",
        )
        options = {name: getattr(settings.features, name) for name in cls._keywords.__annotations__}
        return cls(dtype=getattr(torch, settings.dtype), **options)

    @property
    def sample_rate(self) -> int:
        """In Hz. Audio at another rate needs `Resample` first."""
        return self._described.sample_rate

    @property
    def dim(self) -> int:
        """The columns of a frame."""
        return self._described.dim

    @property
    def dtype(self) -> torch.dtype:
        """Of the results: torch.float32 or torch.float16."""
        return self._dtype

    @property
    def options(self) -> dict[str, Any]:
        """Every option's value, under the name that the constructor takes."""
        return {name: getattr(self._described, name) for name in self._keywords.__annotations__}

    def __call__(
        self,
        audio: Items,
        lengths: Lengths | None = None,
        *,
        ids: Sequence[str] | None = None,
        warps: Warps | None = None,
    ) -> Batch:
        """From items of shape (samples,) to a `Batch` of shape (items, frames, dim).

        Samples are int16, or floats with a full scale of 1, in tensors or NumPy arrays.
        `ids` seed each item's dither. `warps` replace `vtln_warp` for each item.
        """
        frontend, batch = AUDIO.gather(as_audio(audio), lengths)
        keys = self._keys([""] * len(batch) if ids is None else ids, len(batch))
        factors = None if warps is None else _factors(warps, len(batch))
        return as_batch(frontend.features(batch, self._described, keys, factors), self._dtype)

    def module(self) -> torch.nn.Module:
        """The same features in torch's own operators, for `torch.export`.

        It takes a padded batch and optionally its lengths, and gives values and lengths.
        """
        return FeatureModule(self)

    def __repr__(self) -> str:
        options = ", ".join(f"{name}={value!r}" for name, value in self.options.items())
        return f"{type(self).__name__}(dtype={self._dtype}, {options})"

    def _keys(self, ids: Sequence[str], items: int) -> NDArray[np.uint64]:
        wanted = f"a list of {items} strings, one for each item"
        fits = arguments.converted("ids", ids, len, wanted) == items and not isinstance(ids, str)
        require(fits and all(isinstance(i, str) for i in ids), f"ids must be {wanted}.")
        if not self._described.dither:
            return np.zeros(items, np.uint64)
        return np.array([dither_key(self._described.seed, name) for name in ids], np.uint64)


class _Streamed(Features):
    def stream(self, *, id: str = "", warp: float | None = None, device: Device = "cpu") -> Stream:
        """For one utterance in chunks. `id` and `warp` are its share of `ids` and `warps`."""
        arguments.check_type("id", id, str)
        if warp is not None:
            arguments.check_type("warp", warp, float)
        options = self._described
        for name in ("normalize_utterance", "dynamic_range"):
            require(
                not getattr(options, name),
                f"With {name}, a frame depends on the whole utterance, so there is no stream. "
                "Pass the audio in one piece, or turn that option off.",
            )
        kind = StackedStream if options.stack_frames > 1 else FeatureStream
        key = dither_key(options.seed, id)
        return Stream(kind(frontend_on(device), options, key, warp), self._dtype)


class Fbank(_Streamed):
    """A mel spectrogram: Lhotse's, Kaldi's or another toolkit's (`preset`), with `options`.

    Most have Kaldi's names and units: milliseconds and Hz. `dither` and `energy_floor` go by
    `sample_scale`, the worth of a full-scale sample: 1 for Lhotse, 32768 for Kaldi.

    >>> melmill.Fbank("kaldi", num_mel_bins=40)(torch.zeros(16000)).values.shape
    torch.Size([1, 98, 40])
    >>> melmill.Fbank("vocos")(torch.zeros(24000)).values.shape
    torch.Size([1, 94, 100])
    """

    _type, _keywords = "fbank", FbankKeywords

    def __init__(
        self,
        preset: str = "lhotse",
        *,
        dtype: torch.dtype = torch.float32,
        **options: Unpack[FbankKeywords],
    ) -> None:
        super().__init__(preset, dtype, options)


class Spectrogram(_Streamed):
    """What `Fbank` takes its filters of: every bin from 0 Hz to the Nyquist frequency.

    >>> melmill.Spectrogram("vits")(torch.zeros(22050)).values.shape
    torch.Size([1, 86, 513])
    """

    _type, _keywords = "spectrogram", SpectrogramKeywords

    def __init__(
        self,
        preset: str = "lhotse",
        *,
        dtype: torch.dtype = torch.float32,
        **options: Unpack[SpectrogramKeywords],
    ) -> None:
        super().__init__(preset, dtype, options)


class Mfcc(_Streamed):
    """Kaldi's compute-mfcc-feats, with the units and sample scale of `Fbank`.

    >>> melmill.Mfcc(num_ceps=20)(torch.zeros(16000)).values.shape
    torch.Size([1, 100, 20])
    """

    _type, _keywords = "mfcc", MfccKeywords

    def __init__(
        self,
        preset: Preset = "lhotse",
        *,
        dtype: torch.dtype = torch.float32,
        **options: Unpack[MfccKeywords],
    ) -> None:
        super().__init__(preset, dtype, options)


class WhisperLogMel(Features):
    """Whisper's 80 or 128 bins, from 16 kHz. It has no stream: its floor goes by the maximum.

    >>> melmill.WhisperLogMel(num_mel_bins=128)(torch.zeros(16000)).values.shape
    torch.Size([1, 100, 128])
    """

    _type, _keywords = "whisper", WhisperKeywords

    def __init__(
        self, *, dtype: torch.dtype = torch.float32, **options: Unpack[WhisperKeywords]
    ) -> None:
        super().__init__("lhotse", dtype, options)


BY_TYPE: dict[str, Any] = {kind._type: kind for kind in (Fbank, Mfcc, Spectrogram, WhisperLogMel)}


def _factors(warps: Warps, items: int) -> NDArray[np.float64]:
    require(
        not isinstance(warps, torch.Tensor) or warps.is_cpu,
        "warps must lie on the CPU, where the mel filters are built. Pass a list.",
    )
    factors = arguments.as_floats("warps", warps)
    require(factors.shape == (items,), f"warps must be {items} numbers, one for each item.")
    return factors
