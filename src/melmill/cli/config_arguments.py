"""Config files and KEY=VALUE words from the command line, as Snakemake takes them."""

import json
from contextlib import suppress
from functools import reduce
from pathlib import Path
from typing import Any

import yaml
from snakemake.common import parse_key_value_arg
from snakemake.exceptions import WorkflowError
from snakemake.settings.types import ConfigSettings
from snakemake.utils import update_config

from melmill.config.schema import schema_of
from melmill.errors import ConfigError
from melmill.workflow.driver.config_text import as_typed


def for_snakemake(files: list[str], settings: list[str]) -> list[str]:
    """The settings without dotted keys. Unlike Snakemake, it says where a file is at fault."""
    corpus = None
    for file in files:
        corpus = _read(Path(file)).get("corpus", corpus)
    words = []
    for setting in settings:
        key, is_pair, text = setting.partition("=")
        if not is_pair:
            raise ConfigError(f"'{setting}' sets nothing. Write it as KEY=VALUE.")
        top, *inner = key.split(".")
        if top == "corpus":
            if inner and (paths := _paths_spelled_out(corpus, inner[0])):
                words.append(_word(top, paths))
            corpus = None if inner else _value(key, text)
        if inner:
            nested = reduce(lambda own, name: {name: own}, reversed(inner), _value(key, text))
            setting = _word(top, nested)
        words.append(setting)
    return words


def config_of(files: list[str], pairs: list[str]) -> dict[str, Any]:
    """What the Snakefile will make of the files and `for_snakemake`'s words."""
    values: dict[str, Any] = {}
    for key, text in (parse_key_value_arg(pair, "") for pair in pairs):
        update_config(values, {key: _as_snakemake_reads(text)})
    try:
        given = ConfigSettings(values, list(map(Path, files)), pairs)
    except WorkflowError as error:
        raise ConfigError(str(error)) from None
    return as_typed(given.overwrite_config, files, given)


def _as_snakemake_reads(text: str) -> Any:
    """Its own `parse_config` comes only with the whole of its slow import."""
    for parse in (int, float, lambda word: {"True": True, "False": False}[word]):
        with suppress(ValueError, KeyError):
            return parse(text)
    with suppress(yaml.YAMLError):
        return yaml.load(text, yaml.BaseLoader)
    return text


def _read(file: Path) -> dict[str, Any]:
    try:
        text = file.read_text("utf-8")  # which may be JSON, and that is YAML but for its tabs
        config = yaml.load(text.expandtabs() if text.lstrip()[:1] == "{" else text, yaml.BaseLoader)
    except FileNotFoundError:
        raise ConfigError(f"{file} does not exist. `melmill init` writes a config.") from None
    except (UnicodeDecodeError, yaml.reader.ReaderError):
        raise ConfigError(f"{file} is not UTF-8 text. Save it as that.") from None
    except yaml.MarkedYAMLError as error:
        raise ConfigError(f"{file} {_fault(error)}") from None
    if not isinstance(config, dict):
        raise ConfigError(f"{file} has no keys. It needs at least the line `corpus: PATH`.")
    return config


def _fault(error: Any) -> str:
    place = f"line {error.problem_mark.line + 1}"
    if (began := error.context_mark) and began.line != error.problem_mark.line:
        place += f" ({error.context} from line {began.line + 1})"
    cure = "Indent with spaces, close each bracket, and quote text that has a colon."
    return f"{place} is not YAML: {error.problem}. {cure}"


def _value(key: str, text: str) -> Any:
    try:
        return yaml.load(text, yaml.BaseLoader) if text.startswith(("[", "{")) else text
    except yaml.YAMLError:
        raise ConfigError(f"The value of {key} is not YAML. Close each bracket.") from None


def _word(key: str, value: Any) -> str:
    return f"{key}={json.dumps(value, ensure_ascii=False)}"


def _paths_spelled_out(corpus: Any, key: str) -> dict[str, Any]:
    """A source that is only a path would lose it when it gets the key of a setting."""
    if isinstance(corpus, dict):
        bare = {} if corpus.keys() & {"path", "recordings"} else corpus
        return {split: {"path": own} for split, own in bare.items() if not isinstance(own, dict)}
    if corpus in (None, "", "null", "~"):
        return {}
    return {"path": corpus} if schema_of("corpus", "train", key) else {"train": {"path": corpus}}
