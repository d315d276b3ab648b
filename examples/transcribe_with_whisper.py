"""Whisper tiny transcribes each utterance twice: from stored features, and from its own front end.

    snakemake --cores 2 --configfile examples/whisper.yaml
    python examples/transcribe_with_whisper.py results/whisper

It needs `transformers`, and downloads the model (150 MB) from Hugging Face.
"""

import argparse
import re
from collections.abc import Iterator
from pathlib import Path

import lhotse
import torch
from transformers import WhisperForConditionalGeneration, WhisperProcessor

import melmill

MODEL = "openai/whisper-tiny"
FRAMES = 3000  # Whisper always takes 30 s


def whisper_input(features: torch.Tensor) -> torch.Tensor:
    """Fills up with what Whisper makes of silence: the floor, 2 below the utterance's maximum."""
    if not features[-1].any():  # a row that stands for a partial hop, which Whisper drops
        features = features[:-1]
    silence = max(float(features.max()) - 2, -1.5)
    return torch.nn.functional.pad(features.float().T, (0, FRAMES - len(features)), value=silence)


def transcripts(output: Path) -> Iterator[tuple[str, str, str]]:
    """Each utterance's id, its words from the stored features, and its words from the audio."""
    bins = melmill.WhisperLogMel.from_output(output).dim
    processor = WhisperProcessor.from_pretrained(MODEL)
    model = WhisperForConditionalGeneration.from_pretrained(MODEL)
    if bins != model.config.num_mel_bins:
        raise SystemExit(f"{MODEL} takes {model.config.num_mel_bins} bins, not {bins}.")

    dataset = melmill.FeatureDataset(output, "train", "raw")
    for cut in lhotse.load_manifest_lazy(next(output.glob("raw/*_cuts_train.jsonl.gz"))):
        ours = whisper_input(dataset[cut.id].features[:FRAMES])
        audio = processor(cut.load_audio()[0], sampling_rate=16000, return_tensors="pt")
        both = torch.stack([ours, audio.input_features[0]])
        tokens = model.generate(both, attention_mask=torch.ones(2, FRAMES), language="en")
        yield cut.id, *map(str.strip, processor.batch_decode(tokens, skip_special_tokens=True))


def words(text: str) -> list[str]:
    return re.findall(r"[\w']+", text.lower())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("output", type=Path, help="a finished output with features of type whisper")
    same = total = 0
    for name, stored, own in transcripts(parser.parse_args().output):
        print(f"{name}\n  stored features: {stored}\n  own front end:   {own}", flush=True)
        same, total = same + (words(stored) == words(own)), total + 1
    print(f"{same} of {total} transcripts have the same words.")


if __name__ == "__main__":
    main()
