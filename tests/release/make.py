"""Makes `data/` with the release, commit 1a0bf4e. Later code must never make it again.

    PYTHONPATH=CHECKOUT_OF_THE_RELEASE/src python -m tests.release.make

It works in `recipe.HOME`, which must not exist, so that the files name no one's own folders.
"""

import json
import pickle
import shutil
import tarfile

import numpy as np
import yaml

import melmill
from tests.release import interface, recipe
from tests.release.recipe import DATA, HOME


def make_output(name, config):
    config = {"corpus": "audio", "output": name} | config
    (HOME / "config.yaml").write_text(yaml.safe_dump(config))
    interface.command("run", "--cores=1", "--resources=gpu=0", "--configfile=config.yaml", cwd=HOME)
    shutil.rmtree(HOME / name / "logs")


def pack_outputs():
    """In one archive, where the audio that each report embeds takes its room once."""
    with tarfile.open(DATA / "outputs.tar.xz", "w:xz") as archive:
        for name in recipe.CONFIGS:
            archive.add(HOME / name, name, filter=without_owner)


def without_owner(file):
    file.uname = file.gname = ""
    return file


def save_objects():
    fbank = melmill.Fbank(**recipe.FBANK)
    extractor = melmill.LhotseExtractor(melmill.Fbank(**recipe.EXTRACTOR))
    features = fbank(recipe.speech(), ids=["a"]).values[0]
    cmvn = melmill.OnlineCmvn(
        melmill.OnlineCmvn(np.ones((2, 41))).stats(features)[0], **recipe.CMVN
    )
    stream = cmvn.stream()
    normalized = stream.push(features)
    stream.state().save(DATA / "speaker.state")
    extractor.to_yaml(DATA / "LhotseExtractor.yaml")
    for saved in (fbank, cmvn, extractor, melmill.FeatureDataset(HOME / "usual")):
        (DATA / f"{type(saved).__name__}.pickle").write_bytes(pickle.dumps(saved))
    np.savez(
        DATA / "results.npz",
        fbank=features,
        normalized=normalized,
        normalized_next=cmvn.stream(stream.state()).push(features),
        extracted=extractor.extract(recipe.speech(), 16000),
    )


def record_interface():
    parts = ("signatures", "commands", "config_keys", "defaults", "rules")
    described = {part: getattr(interface, part)() for part in parts}
    (DATA / "interface.json").write_text(json.dumps(described, indent=1) + "\n")


if __name__ == "__main__":
    HOME.mkdir(parents=True)
    try:
        DATA.mkdir(exist_ok=True)
        recipe.copy_audio(HOME / "audio")
        for name, config in recipe.CONFIGS.items():
            make_output(name, config)
        pack_outputs()
        save_objects()
        record_interface()
        (DATA / "processor.txt").write_text(recipe.processor_kind() + "\n")
    finally:
        shutil.rmtree(HOME)
