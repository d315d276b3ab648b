"""The demo's speech, with one of each fault planted in it."""

import shutil

import numpy as np
import soundfile

from melmill import reference

PLANTED = {
    "silent": ["silent"],
    "digital_silence": ["padded"],
    "clipping": ["clipped", "clipped-then-quiet"],
    "dc_offset": ["offset"],
    "upsampled": ["upsampled"],
    "low_rate": ["cards-002"],
    "duplicate": ["copy"],
    "leak": ["austen-0930", "leaked"],
    "missing_text": ["untold"],
    "long_text": ["cut-short"],
}
HOSTILE_ID = "<img src=x onerror=alert(1)>"
HOSTILE_TEXT = "</td></script><script>window.broken = 1</script> =1+1 {{ 7 * 7 }} {twin}"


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
