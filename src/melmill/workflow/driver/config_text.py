"""The config as it was typed, or a refusal.

By the time the Snakefile has it, a repeated key is gone and `2024_01` is 202401. So this goes back
to the text of the files and of `--config`.
"""

import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import yaml
from snakemake.common import parse_key_value_arg
from yaml.constructor import FullConstructor

from melmill.base import Json
from melmill.config.schema import schema_of
from melmill.corpus import repeated_key
from melmill.errors import ConfigError

Keys = tuple[str, ...]
Faults = Iterator[tuple[yaml.Node, str]]

_DIRECTIVES = {"<<", "__use_yte__"}
_OCTAL = re.compile(r"0+[1-7][0-7]+")


def as_typed(config: Mapping[str, Any], files: Iterable[str], settings: Any) -> Json:
    """`settings` are Snakemake's ConfigSettings."""
    for file in filter(Path.is_file, map(Path, files)):
        text = file.read_text("utf-8")  # which may be JSON, and that is YAML but for its tabs
        root = yaml.compose(text.expandtabs() if text.lstrip().startswith("{") else text)
        for node, fault in _in_file(root, config):
            raise ConfigError(f"{file} line {node.start_mark.line + 1}: {fault}")

    typed = dict(config)
    for key, text in (parse_key_value_arg(entry, "") for entry in settings.config_args):
        value = settings.config.get(key)
        if isinstance(value, dict):  # within which Snakemake leaves all as text
            for _, fault in _in_section(yaml.compose(text), (key,), scalars=False):
                raise ConfigError(f"--config {key}: {fault}")
        elif isinstance(value, int | float) and value == config.get(key) and _is_text((key,)):
            typed[key] = text  # quotes would be no cure: Snakemake strips them
    return typed


def _in_file(node: yaml.Node | None, config: Mapping[str, Any]) -> Faults:
    """A module's config is some section of the file. The rest is another workflow's business."""
    if _is_section(node, config):
        yield from _in_section(node, (), scalars=True)
    elif isinstance(node, yaml.MappingNode):
        for key, value in node.value:
            if _is_section(value, config):
                namesakes = [other for other, _ in node.value if other.value == key.value]
                yield from map(_repeated, namesakes[1:])
            yield from _in_file(value, config)


def _in_section(node: Any, keys: Keys, scalars: bool) -> Faults:
    if isinstance(node, yaml.MappingNode):
        if again := repeated_key(node):
            yield _repeated(again)
        for key, value in node.value:
            if key.value == "<<":
                yield from _in_section(value, keys, scalars)
                continue
            if scalars:
                yield from _as_text(key)
            yield from _in_section(value, (*keys, str(key.value)), scalars)
    elif isinstance(node, yaml.SequenceNode):
        for item in node.value:
            yield from _in_section(item, keys, scalars)
    elif scalars and _is_text(keys):
        if not node.tag.endswith(":null"):
            yield from _as_text(node)
    elif scalars and node.tag.endswith(":int") and _OCTAL.fullmatch(node.value):
        yield node, f"YAML reads {node.value} as {int(node.value, 8)}. Remove the leading zero."


def _as_text(node: yaml.Node) -> Faults:
    value = FullConstructor().construct_object(node)
    if type(value) not in (str, int) or str(value) != node.value:  # 2024 loses nothing
        yield node, f"YAML reads {node.value} as {value}, not as text. Put it in quotes."


def _repeated(key: yaml.Node) -> tuple[yaml.Node, str]:
    return key, f"the key '{key.value}' is repeated, which drops the first. Merge the two."


def _is_section(node: yaml.Node | None, config: Mapping[str, Any]) -> bool:
    keys = {str(key.value) for key, _ in node.value} if isinstance(node, yaml.MappingNode) else None
    return bool(keys and keys - _DIRECTIVES <= config.keys())


def _is_text(keys: Keys) -> bool:
    if keys[:1] == ("corpus",):  # whose shorthands leave out the split, or `path`
        if keys[-2:-1] == ("columns",):
            return True
        keys = ("corpus", "train", keys[-1] if schema_of("corpus", "train", keys[-1]) else "path")
    schema = schema_of(*keys)
    return "string" in schema.get("items", schema).get("type", ())
