"""A Kaldi data directory of real speech, and Kaldi's programs to run in its recipe's folder."""

import os
import re
import struct
import subprocess
from itertools import pairwise
from pathlib import Path

import numpy as np

from tests.recipes.material import joined

MATRIX_HEAD = re.compile(rb"(\S+) \0B([FD])M \x04(....)\x04(....)", re.DOTALL)
CONFS = {
    "mfcc.conf": "--use-energy=false   # only non-default option.\n--dither=0\n",
    "mfcc_hires.conf": """# config for high-resolution MFCC features
--use-energy=false   # use average of log energy, not energy.
--num-mel-bins=40
--num-ceps=40
--low-freq=20
--high-freq=-400 # relative to Nyquist
--allow-downsample=true
--dither=0
""",
    "fbank.conf": "--sample-frequency=16000\r\n--window-type=hamming\r\n--htk-compat=true\r\n"
    "--use-energy\r\n--snip-edges=F\r\n--num_mel_bins=40\r\n--dither=0\r\n",
    "online_cmvn.conf": "# configuration file for apply-cmvn-online\n",
    "short_cmvn.conf": "--cmn-window=90\n--speaker-frames=70\n--global-frames=20\n"
    "--norm-vars=true\n--skip-dims=0:12\n",
    "sliding.conf": "--cmn-window=50\n--min-cmn-window=20\n--center=true\n--norm-vars=true\n",
}


class KaldiRecipe:
    def __init__(self, folder, kaldi, files):
        """Each speaker is heard in every recording, and the ids run against the time."""
        self.folder, self.data = folder, folder / "data"
        self._programs = Path(kaldi("copy-feats")).parent
        tables = {name: [] for name in ("wav.scp", "segments", "utt2spk", "text")}
        for at in range(3):
            end = joined(audio := folder / f"call{at}.wav", files[2 * at : 2 * at + 2])[-1]
            tables["wav.scp"].append(f"call{at} {audio}")
            spans = pairwise([0.13, 1.001, 2.01, round(end + 0.01, 2)])
            for turn, (start, stop) in enumerate(spans):
                speaker = ("ann", "bob")[turn % 2]
                name = f"{speaker}-{9 - at}{turn}"
                tables["segments"].append(f"{name} call{at} {start} {stop}")
                tables["utt2spk"].append(f"{name} {speaker}")
                tables["text"].append(f"{name} TURN {turn} OF {at}")
        self.data.mkdir()
        for name, lines in tables.items():
            (self.data / name).write_text("".join(f"{line}\n" for line in sorted(lines)))
        names = sorted(line.split()[0] for line in tables["utt2spk"])
        lines = (" ".join([who, *(n for n in names if who in n)]) for who in ("ann", "bob"))
        (self.data / "spk2utt").write_text("\n".join([*lines, ""]))
        for name, content in CONFS.items():
            (folder / name).write_bytes(content.encode())

    def run(self, command, folder=None):
        environment = os.environ | {"PATH": f"{self._programs}:{os.environ['PATH']}", "LC_ALL": "C"}
        shell = ["bash", "-e", "-o", "pipefail", "-c", command]
        done = subprocess.run(
            shell, cwd=folder or self.folder, env=environment, capture_output=True
        )
        assert done.returncode == 0, done.stderr
        assert b"WARNING" not in done.stderr
        return done.stdout

    def matrices(self, command, folder=None):
        """Of a command that writes a binary archive."""
        content, found, at = self.run(command, folder), {}, 0
        while head := MATRIX_HEAD.match(content, at):
            shape = struct.unpack("<ii", head[3] + head[4])
            values = np.frombuffer(content, head[2].decode().lower(), np.prod(shape), head.end())
            found[head[1].decode()], at = values.reshape(shape), head.end() + values.nbytes
        assert at == len(content) > 0
        return found


def table(path):
    lines = path.read_bytes().decode().split("\n")[:-1]
    return dict(line.partition(" ")[::2] for line in lines)


def assert_valid_data_directory(folder):
    """What utils/validate_data_dir.sh --no-wav demands."""
    utt2spk, spk2utt = table(folder / "utt2spk"), table(folder / "spk2utt")
    for name in ("feats.scp", "utt2spk", "text", "utt2num_frames", "utt2dur"):
        keys = [line.split()[0] for line in (folder / name).read_bytes().splitlines()]
        assert keys == sorted(key.encode() for key in utt2spk)
    assert list(utt2spk.values()) == sorted(utt2spk.values(), key=str.encode)
    expanded = [(name, speaker) for speaker, names in spk2utt.items() for name in names.split()]
    assert expanded == list(utt2spk.items())
    assert list(table(folder / "cmvn.scp")) == list(spk2utt)
