"""Runs real Kaldi on the demo audio and stores what it gives, for tests that have no Kaldi.

    PATH="$PWD/.kaldi/bin:$PATH" python tests/data/kaldi/make.py

outputs.npz was made by Kaldi 5.5.1172 from conda-forge, on the CPU.
"""

import shutil
import struct
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import soundfile

OUTPUTS = Path(__file__).with_name("outputs.npz")
DEMO = Path(__file__).parents[3] / "demo" / "audio"

LHOTSE_LIKE = {"num_mel_bins": 80, "snip_edges": False, "high_freq": -400}
MFCC = {"type": "mfcc"}
FEATURES = {
    "fbank": {},
    "fbank-80": LHOTSE_LIKE,
    **{w: {"window_type": w} for w in ("hanning", "hamming", "sine", "rectangular")},
    "blackman": {"window_type": "blackman", "blackman_coeff": 0.4},
    "keep-dc": {"remove_dc_offset": False},
    "no-preemphasis": {"preemphasis_coefficient": 0},
    "band": {"low_freq": 300, "high_freq": 3400, "preemphasis_coefficient": 0.5},
    "energy": {"use_energy": True},
    "energy-floor": {"use_energy": True, "energy_floor": 3e8},
    "energy-windowed-last": {"use_energy": True, "raw_energy": False, "htk_compat": True},
    "magnitude": {"use_power": False},
    "linear": {"use_log_fbank": False},
    "vtln-down": {"vtln_warp": 0.85},
    "vtln-up": {"vtln_warp": 1.2, "vtln_low": 200, "vtln_high": 7000},
    "fft-400": {"round_to_power_of_two": False},
    "fft-480": {"round_to_power_of_two": False, "frame_length": 30},
    "full-window": {"frame_length": 32, "frame_shift": 12.5, "snip_edges": False},
    "gaps": {"frame_length": 10, "frame_shift": 15, "snip_edges": False},
    **{f"{r}-hz": {"sample_rate": r, "snip_edges": False} for r in (8000, 22050, 44100, 48000)},
    "mfcc": MFCC,
    "mfcc-hires": MFCC | LHOTSE_LIKE | {"num_mel_bins": 40, "num_ceps": 40, "use_energy": False},
    "mfcc-no-lifter": MFCC | {"cepstral_lifter": 0},
    "mfcc-htk-energy": MFCC | {"htk_compat": True, "cepstral_lifter": 10},
    "mfcc-htk-c0": MFCC | {"htk_compat": True, "use_energy": False, "vtln_warp": 1.1},
}
RECORDINGS = {
    8000: "train/cards-002.wav",
    16000: "train/austen-0880.wav",
    22050: "train/austen-0890.flac",
    44100: "train/cards-003.flac",
    48000: "train/cards-001.flac",
}

SHORT = {"cmn_window": 50, "speaker_frames": 35, "global_frames": 10}
CMVN = {
    "online": {},
    "online-short": SHORT,
    "online-speakers": SHORT | {"speakers": True},
    "online-speakers-vars": SHORT | {"speakers": True, "norm_vars": True, "skip_dims": (0, 3)},
    "online-unchanged": {"norm_means": False},
    "global": {"mode": "global"},
    "global-vars": {"mode": "global", "norm_vars": True, "skip_dims": (1,)},
    "speaker": {"mode": "speaker", "norm_vars": True},
    "utterance": {"mode": "utterance"},
    "sliding": {"mode": "sliding"},
    "sliding-short": {"mode": "sliding", "cmn_window": 40, "min_cmn_window": 10, "norm_vars": True},
    "sliding-wide-start": {"mode": "sliding", "cmn_window": 15, "min_cmn_window": 45},
    "sliding-centred": {"mode": "sliding", "cmn_window": 41, "center": True},
}
DELTAS = {"deltas": {"order": 2, "window": 2}, "deltas-wide": {"order": 1, "window": 4}}
UTTERANCE_FRAMES = (20, 130, 3, 70, 30)
SPEAKERS = ((0, 1, 3), (2, 4))


def clip(rate):
    """0.4 s of speech, so that the stored outputs stay small."""
    samples, _ = soundfile.read(DEMO / RECORDINGS[rate], dtype="int16")
    return samples[rate // 2 : rate * 9 // 10]


class Kaldi:
    """Kaldi's programs as functions of arrays. Utterances are named by their position."""

    def __init__(self, find, folder):
        self.find, self.folder = find, Path(folder)

    def features(self, signals, type="fbank", sample_rate=16000, **options):
        for index, samples in enumerate(signals):
            soundfile.write(self.folder / f"{index}.wav", samples, sample_rate, "PCM_16")
        self._write("wav.scp", (f"{i} {i}.wav" for i in range(len(signals))))
        options |= {"dither": 0, "sample_frequency": sample_rate}
        return self._run(f"compute-{type}-feats", options, "scp:wav.scp")

    def moments(self, feats):
        return self._run("compute-cmvn-stats", {}, self._archive("feats", feats))

    def normalize(self, feats, groups, mode="online", speakers=False, **options):
        """The global statistics are those of all `feats`."""
        archive, stats = self._archive("feats", feats), self.moments(feats)
        (self.folder / "global").write_bytes(_encode(sum(stats)))
        self._write("spk2utt", (f"{s} {' '.join(map(str, g))}" for s, g in enumerate(groups)))
        self._write("utt2spk", (f"{u} {s}" for s, group in enumerate(groups) for u in group))
        if mode == "sliding":
            return self._run("apply-cmvn-sliding", options, archive)
        if mode == "online":
            options |= {"spk2utt": "ark:spk2utt"} if speakers else {}
            return self._run("apply-cmvn-online", options, "global", archive)
        if mode == "speaker":
            stats = self._run("compute-cmvn-stats", {"spk2utt": "ark:spk2utt"}, archive)
            options |= {"utt2spk": "ark:utt2spk"}
        applied = "global" if mode == "global" else self._archive("stats", stats)
        return self._run("apply-cmvn", options, applied, archive)

    def deltas(self, feats, order, window):
        options = {"delta_order": order, "delta_window": window}
        return self._run("add-deltas", options, self._archive("feats", feats))

    def _write(self, name, lines):
        (self.folder / name).write_text("".join(f"{line}\n" for line in lines))

    def _archive(self, name, matrices):
        entries = (b"%d " % index + _encode(matrix) for index, matrix in enumerate(matrices))
        (self.folder / name).write_bytes(b"".join(entries))
        return f"ark:{name}"

    def _run(self, program, options, *inputs):
        flags = [f"--{name.replace('_', '-')}={_spell(value)}" for name, value in options.items()]
        command = [self.find(program), *flags, *inputs, "ark:-"]
        result = subprocess.run(command, cwd=self.folder, capture_output=True)
        assert result.returncode == 0, result.stderr.decode()
        return _decode(result.stdout)


def _spell(value):
    return ":".join(map(str, value)) if isinstance(value, tuple) else str(value).lower()


def _encode(matrix):
    kind = b"DM " if matrix.dtype == np.float64 else b"FM "
    return (
        b"\0B" + kind + struct.pack("<bibi", 4, len(matrix), 4, matrix.shape[1]) + matrix.tobytes()
    )


def _decode(archive):
    matrices, position = {}, 0
    while position < len(archive):
        header = archive.index(b" \0B", position)
        kind, _, rows, _, columns = struct.unpack_from("<3sbibi", archive, header + 3)
        dtype = np.float64 if kind == b"DM " else np.float32
        matrix = np.frombuffer(archive, dtype, rows * columns, header + 16)
        matrices[int(archive[position:header])] = matrix.reshape(rows, columns).copy()
        position = header + 16 + matrix.nbytes
    return [matrices[index] for index in range(len(matrices))]


def main():
    with tempfile.TemporaryDirectory() as folder:
        kaldi = Kaldi(shutil.which, folder)
        outputs = {
            name: kaldi.features([clip(options.get("sample_rate", 16000))], **options)[0]
            for name, options in FEATURES.items()
        }
        samples, _ = soundfile.read(DEMO / RECORDINGS[16000], dtype="int16")
        outputs["frames"] = kaldi.features([samples], num_mel_bins=5)[0][: sum(UTTERANCE_FRAMES)]
        feats = np.split(outputs["frames"], np.cumsum(UTTERANCE_FRAMES)[:-1])
        outputs["moments"] = np.stack(kaldi.moments(feats))
        for name, options in CMVN.items():
            outputs[name] = np.concatenate(kaldi.normalize(feats, SPEAKERS, **options))
        for name, options in DELTAS.items():
            outputs[name] = np.concatenate(kaldi.deltas(feats, **options))
    np.savez_compressed(OUTPUTS, **outputs)


if __name__ == "__main__":
    main()
