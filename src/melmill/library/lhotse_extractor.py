"""melmill's features behind Lhotse's interface."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import lhotse
import torch
import yaml
from lhotse.features.base import FeatureExtractor, register_extractor
from numpy.typing import NDArray

from melmill.base import Json
from melmill.corpus import repeated_key
from melmill.errors import ConfigError, require
from melmill.features.types import FeatureType
from melmill.library.arguments import PathLike, as_path, converted
from melmill.library.batch import Device, Lengths, Samples, as_tensor
from melmill.library.features import BY_TYPE, Fbank, Features


@dataclass(frozen=True)
class _Config:
    features: Features = field(default_factory=Fbank)
    device: str = "cpu"

    def to_dict(self) -> Json:
        features = self.features
        dtype = str(features.dtype).removeprefix("torch.")
        return {"type": features._type, "dtype": dtype, "device": self.device} | features.options

    @classmethod
    def from_dict(cls, data: Json) -> Self:
        options = dict(data)
        kind, device = options.pop("type", "fbank"), options.pop("device", "cpu")
        require(kind in BY_TYPE, f"type is '{kind}'; choose from: {', '.join(BY_TYPE)}.")
        dtype = options.pop("dtype", "float32")
        return cls(BY_TYPE[kind](dtype=getattr(torch, dtype, dtype), **options), device)


@register_extractor
class LhotseExtractor(FeatureExtractor):  # type: ignore[misc]
    """A `Fbank` or its like that runs on `device`, as a Lhotse `FeatureExtractor`.

    As Lhotse expects, arrays give arrays, and tensors give tensors on `device`.

    >>> melmill.LhotseExtractor(melmill.Mfcc()).extract(torch.zeros(16000).numpy(), 16000).shape
    (100, 13)
    """

    name = "melmill"
    config_type = _Config

    def __init__(self, features: Features | _Config | None = None, device: Device = "cpu") -> None:
        if not isinstance(features, _Config):  # which is what Lhotse's from_dict passes
            features = _Config(Fbank() if features is None else features, str(device))
        require(
            isinstance(features.features, Features),
            f"Expected melmill's Fbank, Mfcc or the like, not {features.features!r}.",
        )
        converted("device", features.device, torch.device, "a device of torch's")
        super().__init__(features)
        require(
            not self._described.snip_edges,
            "Lhotse cannot describe the frames of snip_edges=True. Set it to False.",
        )
        require(
            self._described.framing == "kaldi" and self._described.stack_shift == 1,
            "Lhotse demands Kaldi's number of frames of an extractor, and these features have "
            "another. Store them with the workflow, whose manifests fit, or call them directly.",
        )
        # Manifests get a type that stock Lhotse knows, so they can be mixed without melmill.
        self.name = self._described.lhotse_type

    @classmethod
    def from_yaml(cls, path: PathLike) -> FeatureExtractor:
        """From what `to_yaml` wrote."""
        root = yaml.compose(as_path("path", path).read_bytes())
        if isinstance(root, yaml.MappingNode) and (key := repeated_key(root)):
            line = key.start_mark.line + 1
            raise ConfigError(f"{path} line {line} repeats the key '{key.value}'. Remove one.")
        return super().from_yaml(path)

    @property
    def _described(self) -> FeatureType:
        return self.config.features._described

    @property
    def device(self) -> str:
        """Where the features are computed."""
        return self.config.device

    @property
    def frame_shift(self) -> float:
        """In seconds."""
        return self._described.hop / self._described.sample_rate

    def feature_dim(self, sampling_rate: int) -> int:
        """The columns of a frame, at any rate."""
        return self._described.dim

    def extract(self, samples: Samples, sampling_rate: int) -> Samples:
        """From (samples,) or (1, samples), with a full scale of 1, to (frames, dim)."""
        return self.extract_batch([samples], sampling_rate)[0]

    def extract_batch(
        self,
        samples: Samples | Sequence[Samples],
        sampling_rate: int,
        lengths: Lengths | None = None,
    ) -> list[Samples]:
        """A float32 matrix for each item, in which padding and other items have no part."""
        require(
            sampling_rate == self._described.sample_rate,
            f"The audio is at {sampling_rate} Hz, but the extractor is for "
            f"{self._described.sample_rate} Hz. Resample the cuts, or change sample_rate.",
        )
        items: Any = [samples] if getattr(samples, "ndim", None) == 1 else samples
        if converted("samples", items, len, "an array or a list of arrays") == 0:
            return []
        signals = [_mono(item) for item in items]
        if lengths is not None:
            given = as_tensor("lengths", lengths)
            sizes = given.tolist()
            require(
                given.shape == (len(signals),)
                and not given.is_floating_point()
                and all(0 <= n <= len(s) for s, n in zip(signals, sizes, strict=True)),
                f"lengths must be {len(signals)} numbers of samples, each within its item.",
            )
            signals = [signal[:size] for signal, size in zip(signals, sizes, strict=True)]
        sizes = [len(signal) for signal in signals]
        audio = torch.cat(signals).to(self.device).split(sizes)  # in one transfer
        values = self.config.features(audio).values.float()
        if not isinstance(items[0], torch.Tensor):
            values = values.cpu().numpy()
        return [values[at, : self._described.num_frames(size)] for at, size in enumerate(sizes)]

    def to_dict(self) -> Json:
        """What `from_dict` takes."""
        return self.config.to_dict() | {"feature_type": LhotseExtractor.name}

    def mix(
        self, features_a: NDArray[Any], features_b: NDArray[Any], energy_scaling_factor_b: float
    ) -> NDArray[Any]:
        return self._in_lhotse("mix", features_a, features_b, energy_scaling_factor_b)

    def compute_energy(self, features: NDArray[Any]) -> float:
        return self._in_lhotse("compute_energy", features)

    def scale(self, features: NDArray[Any], energy_scaling_factor: float) -> NDArray[Any]:
        return self._in_lhotse("scale", features, energy_scaling_factor)

    def _in_lhotse(self, method: str, *arguments: Any) -> Any:
        """Only log energies can be mixed. For other features, the base class refuses."""
        for argument in arguments:
            as_tensor(f"Each argument of {method}", argument)
        mixer = lhotse.Fbank if self.name == lhotse.Fbank.name else FeatureExtractor
        return getattr(mixer, method)(*arguments)


def _mono(samples: Samples) -> torch.Tensor:
    signal = as_tensor("samples", samples)
    require(
        signal.shape[:-1] in ((), (1,)) and signal.ndim > 0 and signal.is_floating_point(),
        f"Expected one channel of float samples, not {signal.dtype} of shape "
        f"{tuple(signal.shape)}. Split cuts of several channels with to_mono().",
    )
    return signal.flatten().float()
