"""Lhotse and Kaldi from files to stored features, each split by hand over all cores.

Every function returns seconds. Lhotse's start-up and its manifests' making are left out.
"""

import multiprocessing
import shlex
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import soundfile

KALDI_FBANK = ["--num-mel-bins=80", "--dither=0", "--snip-edges=false", "--high-freq=-400"]
LHOTSE_BATCH_SECONDS = 600


def audio_in(corpus: Path) -> list[Path]:
    return sorted(path for path in corpus.rglob("*") if path.is_file())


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
    corpus: Path, output: Path, device: str, processes: int, storage: str = "numpy_hdf5"
) -> tuple[float, float]:
    """Extraction, and then the global statistics."""
    import lhotse  # noqa: F401 - once, for all the processes

    output.mkdir()
    context, files = multiprocessing.get_context("fork"), audio_in(corpus)
    processes = min(processes, len(files))
    barrier = context.Barrier(processes + 1, timeout=600)
    workers = [
        context.Process(
            target=_lhotse_part,
            args=(files[part::processes], output / str(part), device, storage, barrier),
        )
        for part in range(processes)
    ]
    for worker in workers:
        worker.start()
    marks = []
    for _ in range(3):
        barrier.wait()
        marks.append(time.perf_counter())
    for worker in workers:
        worker.join()
    return marks[1] - marks[0], marks[2] - marks[1]


def _lhotse_part(files: list[Path], output: Path, device: str, storage: str, barrier) -> None:
    import torch
    from lhotse import CutSet, Fbank, FbankConfig, Recording
    from lhotse.features.io import get_writer

    try:
        torch.set_num_threads(1)
        cuts = CutSet(Recording.from_file(file).resample(16000).to_cut() for file in files)
        cuts = CutSet(list(cuts)).sort_by_duration()
        fbank = Fbank(FbankConfig(device=device))
        fbank.extract_batch([torch.from_numpy(cuts[0].load_audio())], 16000)
        barrier.wait()
        if device == "cpu":
            cuts = cuts.compute_and_store_features(
                fbank, output, storage_type=get_writer(storage), progress_bar=False
            )
        else:
            cuts = cuts.compute_and_store_features_batch(
                fbank,
                output,
                batch_duration=LHOTSE_BATCH_SECONDS,
                num_workers=0,
                storage_type=get_writer(storage),
            )
        barrier.wait()
        cuts.compute_global_feature_stats()
        barrier.wait()
    except BaseException:
        barrier.abort()
        raise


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
