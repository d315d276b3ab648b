"""The reader as a torch Dataset."""

from collections.abc import Sequence
from typing import TypedDict

import torch
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import Dataset

from melmill.library.output import PathLike
from melmill.library.reader import Copy, Example, Key, Reader


class Collated(TypedDict):
    ids: list[str]
    features: torch.Tensor
    lengths: torch.Tensor
    texts: list[str]
    speakers: list[str | None]


class FeatureDataset(Dataset[Example[torch.Tensor]]):
    """A `Reader` that gives tensors. Pass `collate` to the DataLoader as its `collate_fn`."""

    def __init__(self, output: PathLike, split: str = "train", copy: Copy | None = None) -> None:
        self.reader = Reader(output, split, copy)

    def __len__(self) -> int:
        return len(self.reader)

    def __getitem__(self, key: Key) -> Example[torch.Tensor]:
        name, features, text, speaker = self.reader[key]
        return Example(name, torch.from_numpy(features), text, speaker)

    @staticmethod
    def collate(examples: Sequence[Example[torch.Tensor]]) -> Collated:
        """The features are padded with zeros, to the shape (items, frames, dim)."""
        ids, features, texts, speakers = map(list, zip(*examples, strict=True))
        return {
            "ids": ids,
            "features": pad_sequence(features, batch_first=True),
            "lengths": torch.tensor([len(matrix) for matrix in features]),
            "texts": texts,
            "speakers": speakers,
        }
