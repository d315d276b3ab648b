"""Corpora made of the demo's speech, with faults planted in them."""

import json
import shutil

import numpy as np
import soundfile

from melmill.features.backends import reference

PLANTED = {
    "silent": ["silent"],
    "digital_silence": ["padded"],
    "clipping": ["clipped", "clipped-then-quiet"],
    "dc_offset": ["clipped", "offset"],  # gain lifts the recording's own offset too
    "upsampled": ["upsampled"],
    "low_rate": ["cards-002"],
    "duplicate": ["copy"],
    "leak": ["austen-0930", "leaked"],
    "missing_text": ["untold"],
    "long_text": ["cut-short"],
}
HOSTILE_IDS = ['"><img src=x onerror=alert(1)>', "=1+1", "007", "NA", "'{twin}\tü"]
HOSTILE_TEXT = "=1 </td></script><script>alert(2)</script> {{ 7 * 7 }}"


def plant(demo, folder):
    """Returns the corpus. Its faulty utterances are those of PLANTED."""
    shutil.copytree(demo / "audio", folder)
    train = folder / "train"

    def read(name):
        return soundfile.read(next(folder.glob(f"*/{name}.[fw]*")))[0]

    def write(name, samples, text="some words", subtype="PCM_16"):
        soundfile.write(train / f"{name}.wav", samples, 16000, subtype)
        if text:
            (train / f"{name}.txt").write_text(text)

    first, second, third = read("austen-0870"), read("austen-0880"), read("austen-0920")
    write("silent", np.zeros(32000))
    write("padded", np.pad(second, (0, 40000)))
    write("clipped", np.clip(8 * first, -1, 1))
    write("clipped-then-quiet", np.clip(6 * third, -1, 1) / 3)
    write("offset", second + 0.2)
    write("upsampled", reference.resample(reference.resample(third, 16000, 8000), 8000, 16000))
    write("copy", first, subtype="FLOAT")
    write("leaked", read("austen-0930"))
    write("untold", first[:50000], text=None)
    write("cut-short", first[:24000], (train / "austen-0870.txt").read_text())
    return {"train": train, "dev": folder / "dev"}


def with_hostile_text(demo, path):
    """A manifest of clipped or missing audio, so that its text reaches every part of the report."""
    speech = soundfile.read(demo / "audio" / "train" / "austen-0880.wav")[0]
    with path.open("w") as manifest:
        for at, name in enumerate([*HOSTILE_IDS, *(f"{name} " for name in HOSTILE_IDS)]):
            audio = path.with_name(f"{at}.wav")
            if at < len(HOSTILE_IDS):
                soundfile.write(
                    audio, np.clip((30 - at) * speech[: 47000 - 3000 * at], -1, 1), 16000
                )
            source = {"type": "file", "channels": [0], "source": str(audio)}
            span = {"start": 0, "duration": (47000 - 3000 * (at % len(HOSTILE_IDS))) / 16000}
            recording = {"id": f"r{at}", "sources": [source], "sampling_rate": 16000}
            recording |= {
                "num_samples": round(16000 * span["duration"]),
                "duration": span["duration"],
            }
            said = {"id": f"s{at}", "recording_id": f"r{at}", "channel": 0, **span}
            said |= {"text": HOSTILE_TEXT, "speaker": name}
            cut = {"id": name, **span, "channel": 0, "supervisions": [said], "recording": recording}
            print(json.dumps(cut | {"type": "MonoCut"}), file=manifest)
    return path
