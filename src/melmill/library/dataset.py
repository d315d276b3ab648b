"""The reader as a torch Dataset."""

from collections.abc import Sequence
from typing import TypedDict

import torch
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import Dataset

from melmill.library.arguments import PathLike, converted
from melmill.library.reader import Copy, Example, Key, Reader


class Collated(TypedDict):
    ids: list[str]
    features: torch.Tensor
    lengths: torch.Tensor
    texts: list[str]
    speakers: list[str | None]


class FeatureDataset(Dataset[Example[torch.Tensor]]):
    """A `Reader` that gives tensors. Pass `collate` to the DataLoader as its `collate_fn`.

    >>> dataset = melmill.FeatureDataset("results/demo", "train")
    >>> dataset.collate([dataset["austen-0870"]])["features"].shape
    torch.Size([1, 710, 80])
    """

    def __init__(self, output: PathLike, split: str = "train", copy: Copy | None = None) -> None:
        self.reader = Reader(output, split, copy)

    def __len__(self) -> int:
        return len(self.reader)

    def __getitem__(self, key: Key) -> Example[torch.Tensor]:
        """By position or by id."""
        name, features, text, speaker = self.reader[key]
        return Example(name, torch.from_numpy(features), text, speaker)

    @staticmethod
    def collate(examples: Sequence[Example[torch.Tensor]]) -> Collated:
        """The features are padded with zeros, to the shape (items, frames, dim)."""
        return converted("examples", examples, _collated, "a list of this dataset's items")


def _collated(examples: Sequence[Example[torch.Tensor]]) -> Collated:
    ids, features, texts, speakers = map(list, zip(*examples, strict=True))
    lengths = torch.tensor([len(matrix) for matrix in features])
    padded = pad_sequence(features, batch_first=True)
    return Collated(ids=ids, features=padded, lengths=lengths, texts=texts, speakers=speakers)
