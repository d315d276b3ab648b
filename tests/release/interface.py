"""Describes, as plain JSON, what users of the melmill that is imported may rely on."""

import inspect
import re
import subprocess
import sys
import tempfile
import typing
from pathlib import Path

import yaml

import melmill
from melmill.bundled import SNAKEFILE
from tests.release.recipe import DEMO

WITH_EVERY_RULE = {
    "corpus": "audio.csv",
    "cmvn": {"mode": "speaker"},
    "shuffled": {"all": ["train"]},
    "export": ["kaldi", "lilcom"],
}


def command(*words, cwd=None):
    """What `melmill` prints, once it has succeeded."""
    done = subprocess.run(
        [sys.executable, "-m", "melmill", *map(str, words)], cwd=cwd, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def signatures():
    """Each public name and member with its parameters, or with None if it takes no call."""
    found = {}
    for name in melmill.__all__:
        value = getattr(melmill, name)
        is_described = inspect.isclass(value) and not issubclass(value, Exception)
        found[name] = _parameters(value) if is_described else None
        for member in _members(value) if is_described else []:
            attribute = getattr(value, member)
            found[f"{name}.{member}"] = _parameters(attribute) if callable(attribute) else None
    return found


def _members(cls):
    ours = (base for base in cls.__mro__ if base.__module__.startswith("melmill"))
    protocols = {"__call__", "__contains__", "__getitem__", "__iter__", "__len__"}
    names = {name for base in ours for name in vars(base)}
    return sorted(name for name in names if not name.startswith("_") or name in protocols)


def _parameters(function):
    """As in the source: `name` or `name=default`, with `*` before those that need their name."""
    found = []
    for parameter in inspect.signature(function).parameters.values():
        if typing.get_origin(parameter.annotation) is typing.Unpack:
            (keywords,) = typing.get_args(parameter.annotation)
            found += [f"*{name}=..." for name in keywords.__annotations__]
        else:
            star = "*" * (parameter.kind is parameter.KEYWORD_ONLY)
            found.append(star + str(parameter.replace(annotation=parameter.empty)))
    return found


def commands():
    """The flags of `melmill` and of each of its commands. Those of `run` are Snakemake's."""
    usage = command("--help")
    found = {"": _flags(usage)}
    for name in re.findall(r"^ {4}(\w+)", usage, re.MULTILINE):
        found[name] = [] if name == "run" else _flags(command(name, "--help"))
    return found


def _flags(usage):
    return sorted(set(re.findall(r"(?<![\w-])--?[a-z][a-z-]*", usage)))


def config_keys():
    """Each key, and `key=choice` for each choice that it offers."""
    path = SNAKEFILE.parent / "workflow" / "schemas" / "config.schema.yaml"
    schema = yaml.safe_load(path.read_text())

    def walk(node, key):
        if "$ref" in node:
            node = schema["$defs"][node["$ref"].rpartition("/")[2]] | node
        yield key
        yield from (f"{key}={choice}" for choice in node.get("items", node).get("enum", []))
        for name, child in node.get("properties", {}).items():
            yield from walk(child, f"{key}.{name}")
        if isinstance(node.get("additionalProperties"), dict):
            yield from walk(node["additionalProperties"], f"{key}.*")

    keys = [key for name, node in schema["properties"].items() for key in walk(node, name)]
    for key, choices in ("features.type", "fbank mfcc whisper"), ("export", "kaldi lilcom"):
        keys += [f"{key}={choice}" for choice in choices.split() if _is_taken(key, choice)]
    return keys


def _is_taken(key, choice):
    """For choices that a registry lists, and not the schema."""
    section, _, name = key.partition(".")
    setting = f"{section}={{{name}: {choice}}}" if name else f"{key}={choice}"
    with tempfile.TemporaryDirectory() as folder:
        return command("run", "--list-rules", "--config", setting, cwd=folder)


def defaults():
    """Those of the config, and those of each preset."""
    found = yaml.safe_load((SNAKEFILE.parent / "config" / "config.yaml").read_text())
    for kind in (melmill.Fbank, melmill.Mfcc):
        found |= {f"{kind.__name__}({p})": kind(p).options for p in ("lhotse", "kaldi")}
    return dict(_flattened(found | {"WhisperLogMel()": melmill.WhisperLogMel().options}))


def _flattened(nested, prefix=""):
    for key, value in nested.items():
        if isinstance(value, dict) and value:
            yield from _flattened(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def rules():
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "audio.csv").write_text(f"path,speaker\n{DEMO}/dev/cards-004.flac,a\n")
        Path(folder, "config.yaml").write_text(yaml.safe_dump(WITH_EVERY_RULE))
        listed = command("run", "--list-rules", "--configfile=config.yaml", cwd=folder)
    return sorted(re.findall(r"^(\w+)(?: \(|$)", listed, re.MULTILINE))
