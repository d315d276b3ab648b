"""Records what librosa and SpeechBrain give, which take too long to install and start in CI.

pip install librosa speechbrain; python -m tests.data.toolkits.make
"""

from pathlib import Path

import numpy as np
import soundfile
import torch

OUTPUTS = Path(__file__).with_name("outputs.npz")
SPEECH = Path(__file__).parents[3] / "demo/audio/train/austen-0870.flac"


def clips():
    """With a pause of digital silence, and lengths on both sides of a whole number of hops."""
    speech = soundfile.read(SPEECH, dtype="float32")[0][9000:]
    paused = np.concatenate([speech[:6000], np.zeros(3000, np.float32), speech[6000:9000]])
    return [paused, np.zeros(700, np.float32), speech[:1], speech[:2559], speech[:2560]]


def main():
    import librosa
    from speechbrain.lobes.features import Fbank

    toolkits = {
        "librosa": lambda clip: librosa.feature.melspectrogram(y=clip).T,
        "speechbrain": lambda clip: Fbank()(torch.from_numpy(clip)[None])[0].numpy(),
    }
    outputs = {
        f"{name} {number}": toolkit(clip)
        for name, toolkit in toolkits.items()
        for number, clip in enumerate(clips())
    }
    np.savez_compressed(OUTPUTS, **outputs)


if __name__ == "__main__":
    main()
