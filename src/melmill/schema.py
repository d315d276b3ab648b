"""Holds a config to the workflow's schema, and says in plain words where it departs from it."""

import math
from contextlib import suppress
from functools import cache
from typing import Any

import jsonschema
import yaml

from melmill import bundled
from melmill.errors import ConfigError
from melmill.options import unknown_key
from melmill.records import Json

_NULLS = ("null", "none", "~")
_BOOLEANS = {"true": True, "t": True, "1": True, "false": False, "f": False, "0": False}
"""Kaldi's spellings."""


@cache
def load_schema() -> Json:
    return yaml.safe_load(bundled.CONFIG_SCHEMA.read_text())


def checked(config: Json) -> Json:
    """`config` with its values in the types that the schema asks for."""
    schema = load_schema()
    config = _typed(config, schema)
    errors = jsonschema.Draft202012Validator(schema).iter_errors(config)
    if error := min(errors, key=lambda error: len(error.path), default=None):
        raise _explained(error)
    return config


def as_boolean(value: Any) -> Any:
    """Anything that spells no boolean comes back as it is."""
    return _BOOLEANS.get(str(value).lower(), value)


def _typed(value: Any, schema: Json) -> Any:
    """Snakemake's --config passes nested values as text, and `name=2024` as a number."""
    if "$ref" in schema:
        schema = load_schema()["$defs"][schema["$ref"].rpartition("/")[2]]
    types = schema.get("type", [])
    if isinstance(value, dict):
        others = schema.get("additionalProperties") or {}
        known = schema.get("properties", {})
        return {str(key): _typed(item, known.get(key, others)) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_typed(item, schema.get("items", {})) for item in value]
    if isinstance(value, str):
        value = _from_text(value, types)
    if isinstance(value, float) and not math.isfinite(value):
        return str(value)  # so that it is refused as no number
    if isinstance(value, float) and value.is_integer() and "integer" in types:
        return int(value)
    if "array" in types and isinstance(value, str | int | float):
        return [_typed(value, schema["items"])]
    if "string" in types and type(value) is int:
        return str(value)
    return value


def _from_text(text: str, types: str | list[str]) -> Any:
    if "null" in types and text.lower() in _NULLS:
        return None
    if "boolean" in types:
        return as_boolean(text)
    if "number" in types or "integer" in types:
        for parse in (int, float):
            with suppress(ValueError):
                return parse(text)
    return text


def _explained(error: jsonschema.ValidationError) -> ConfigError:
    where = ".".join(map(str, error.absolute_path))
    if error.validator == "additionalProperties":
        known = list(error.schema["properties"])
        key = next(key for key in error.instance if key not in known)
        return unknown_key(key, known, f"'{where}'" if where else "the config")
    cure = error.schema.get("description", "")
    return ConfigError(f"Config key '{where}': {error.message}. {cure}".strip())
