"""The peers, from files to stored features, each split by hand over all cores.

Every function returns seconds. Lhotse's start-up and its manifests' making are left out.
"""

import itertools
import multiprocessing
import shlex
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import soundfile

KALDI_FBANK = ["--num-mel-bins=80", "--dither=0", "--snip-edges=false", "--high-freq=-400"]
LHOTSE_BATCH_SECONDS = 600


def audio_in(corpus: Path) -> list[Path]:
    return sorted(
        path for path in corpus.rglob("*") if path.is_file() and path.suffix not in ("", ".scp")
    )


def hours_of(path: Path) -> float:
    return soundfile.info(path).duration / 3600


def decode(files: list[Path], processes: int) -> tuple[float, float]:
    """The hours that soundfile decodes, and its seconds."""
    with multiprocessing.get_context("fork").Pool(processes) as pool:
        start = time.perf_counter()
        hours = sum(pool.map(_decode, files))
        return hours, time.perf_counter() - start


def _decode(path: Path) -> float:
    samples, rate = soundfile.read(path, dtype="float32")
    return len(samples) / rate / 3600


def lhotse(
    corpus: Path,
    output: Path,
    device: str,
    processes: int,
    storage="numpy_hdf5",
    from_shar=False,
    window=0,
) -> list[float]:
    """Extraction, and then the global statistics. A `window` cuts recordings into segments."""
    import lhotse  # noqa: F401 - once, for all the processes

    part = partial(_lhotse_part, device, storage, from_shar, window)
    return _in_step(part, corpus, output, processes, steps=2)


def vocos(corpus: Path, output: Path, device: str, processes: int) -> float:
    """torchaudio's mel spectrogram with a logarithm. Each process appends to one flat file."""
    import torchaudio  # noqa: F401 - once, for all the processes

    return _in_step(partial(_vocos_part, device), corpus, output, processes, steps=1)[0]


def _in_step(part, corpus: Path, output: Path, processes: int, steps: int) -> list[float]:
    """`part` yields once it is ready, and after each step. The seconds of each."""
    output.mkdir()
    context, files = multiprocessing.get_context("fork"), audio_in(corpus)
    processes = min(processes, len(files))
    barrier = context.Barrier(processes + 1, timeout=600)

    def work(number: int) -> None:
        try:
            for _ in part(files[number::processes], output / str(number)):
                barrier.wait()
        except BaseException:
            barrier.abort()
            raise

    workers = [context.Process(target=work, args=(number,)) for number in range(processes)]
    for worker in workers:
        worker.start()
    marks = [(barrier.wait(), time.perf_counter())[1] for _ in range(1 + steps)]
    for worker in workers:
        worker.join()
    return [end - start for start, end in itertools.pairwise(marks)]


def _lhotse_part(
    device: str, storage: str, from_shar: bool, window: int, files: list[Path], output: Path
):
    import torch
    from lhotse import CutSet, Fbank, FbankConfig, Recording
    from lhotse.features.io import get_writer

    torch.set_num_threads(1)
    recordings = map(Recording.from_file, files)
    cuts = CutSet([recording.resample(16000).to_cut() for recording in recordings])
    if window:
        cuts = cuts.cut_into_windows(window).to_eager()
    cuts, fbank = cuts.sort_by_duration(), Fbank(FbankConfig(device=device))
    fbank.extract_batch([torch.from_numpy(cuts[0].load_audio())], 16000)
    if from_shar:
        (shar := output.with_suffix(".shar")).mkdir()
        cuts.to_shar(shar, {"recording": "flac"})
        cuts = CutSet.from_shar(in_dir=shar)
    yield
    how = {"storage_type": get_writer(storage)}
    if device == "cpu":
        cuts = cuts.compute_and_store_features(fbank, output, progress_bar=False, **how)
    else:
        how |= {"batch_duration": LHOTSE_BATCH_SECONDS, "num_workers": 0}
        cuts = cuts.compute_and_store_features_batch(fbank, output, **how)
    yield
    cuts.compute_global_feature_stats()
    yield


def _vocos_part(device: str, files: list[Path], output: Path):
    import torch
    import torchaudio

    torch.set_num_threads(1)
    mel = torchaudio.transforms.MelSpectrogram(24000, 1024, hop_length=256, n_mels=100, power=1)
    mel.to(device)(torch.zeros(24000, device=device)).clamp(1e-7).log()
    yield
    with output.open("wb") as stored:
        for path in files:
            samples = torch.from_numpy(soundfile.read(path, dtype="int16")[0]).to(device) / 32768
            stored.write(mel(samples).clamp(1e-7).log().T.contiguous().cpu().numpy())
    yield


def kaldi_fbank(corpus: Path, output: Path, device: str, processes: int) -> float:
    output.mkdir()
    files = audio_in(corpus)
    program = "compute-fbank-feats" + "-cuda" * (device == "cuda")
    commands = []
    for part in range(processes):
        listing = output / f"{part}.wav.scp"
        listing.write_text("".join(f"{file.stem} {file}\n" for file in files[part::processes]))
        commands.append([program, *KALDI_FBANK, f"scp:{listing}", f"ark:{output}/{part}.ark"])
    if device == "cpu":
        return _together(commands)
    # Each takes half of the GPU's free memory before it opens its archive, so they take turns.
    return _together(commands, [output / f"{part}.ark" for part in range(processes)])


def kaldi_cmvn(output: Path) -> float:
    """The statistics and online CMVN of what `kaldi_fbank` stored. Merging is left out."""
    archives = sorted(output.glob("*.ark"))
    stats = [["compute-cmvn-stats", f"ark:{ark}", f"{ark}.stats"] for ark in archives]
    apply = [["apply-cmvn-online", f"{a}.stats", f"ark:{a}", f"ark:{a}.cmvn"] for a in archives]
    return _together(stats) + _together(apply)


def _together(commands: list[list[str]], signs: list[Path] | None = None) -> float:
    """The longest time of any. With `signs`, one starts when the one before has made its file."""

    def run(number: int) -> float:
        while (
            signs and number and not signs[number - 1].exists() and not running[number - 1].done()
        ):
            time.sleep(0.01)
        start = time.perf_counter()
        done = subprocess.run(commands[number], stderr=subprocess.PIPE, text=True)
        if done.returncode:
            raise RuntimeError(f"{shlex.join(commands[number])} failed:\n{done.stderr[-1500:]}")
        return time.perf_counter() - start

    running = []
    with ThreadPoolExecutor(len(commands)) as pool:
        for number in range(len(commands)):
            running.append(pool.submit(run, number))
    return max(future.result() for future in running)
