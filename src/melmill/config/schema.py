"""Holds a config to the workflow's schema, and says in plain words where it departs from it."""

import math
from contextlib import suppress
from functools import cache
from typing import Any

import jsonschema
import yaml

from melmill import bundled
from melmill.base import Json
from melmill.errors import ConfigError, unknown_key

_NULLS = ("null", "none", "~")
_BOOLEANS = {"true": True, "t": True, "1": True, "false": False, "f": False, "0": False}
"""Kaldi's spellings."""


@cache
def load_schema() -> Json:
    loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)  # ten times quicker, where it is built
    return yaml.load(bundled.CONFIG_SCHEMA.read_text(), loader)


def checked(config: Json) -> Json:
    """`config` with its values in the types that the schema asks for."""
    config = _typed(config, load_schema())
    if error := _first_error(config):
        raise _explained(error)
    return config


def check_limits(section: str, options: Json) -> None:
    """Holds options that come from no config to the limits of a config's `section`."""
    if error := _first_error(_typed({section: options}, load_schema())):
        raise ConfigError(f"{error.absolute_path[1]}: {_complaint(error)}")


def schema_of(*keys: str, within: Json | None = None) -> Json:
    """Empty for an unknown key."""
    schema = _resolved(load_schema() if within is None else within)
    for key in keys:
        others = schema.get("additionalProperties") or {}
        schema = _resolved(schema.get("properties", {}).get(key, others))
    return schema


def as_boolean(value: Any) -> Any:
    """Anything that spells no boolean comes back as it is."""
    return _BOOLEANS.get(str(value).lower(), value)


def _resolved(schema: Json) -> Json:
    return load_schema()["$defs"][schema["$ref"].rpartition("/")[2]] if "$ref" in schema else schema


def _first_error(config: Json) -> jsonschema.ValidationError | None:
    errors = jsonschema.Draft202012Validator(load_schema()).iter_errors(config)
    return min(errors, key=lambda error: len(error.path), default=None)


def _typed(value: Any, schema: Json) -> Any:
    """Snakemake's --config passes nested values as text, and `name=2024` as a number."""
    schema = _resolved(schema)
    types = schema.get("type", [])
    if isinstance(value, dict):
        return {str(k): _typed(item, schema_of(k, within=schema)) for k, item in value.items()}
    if isinstance(value, list | tuple):
        return [_typed(item, schema.get("items", {})) for item in value]
    if isinstance(value, str):
        value = _from_text(value, types)
    if isinstance(value, float) and not math.isfinite(value):
        return str(value)  # so that it is refused as no number
    if isinstance(value, float) and value.is_integer() and "integer" in types:
        return int(value)
    if "array" in types and "string" not in types and isinstance(value, str | int | float):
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
    return ConfigError(f"Config key '{where}': {_complaint(error)}")


def _complaint(error: jsonschema.ValidationError) -> str:
    cause, schema = error.message, error.schema
    if error.validator in ("minimum", "exclusiveMinimum", "maximum"):
        least = f"from {schema['minimum']:,.7g} to" if "minimum" in schema else "above 0, up to"
        cause += f". Choose a value {least} {schema['maximum']:,.7g}"
    if error.validator == "maxItems":
        cause = f"it has {len(error.instance)} items. Keep at most {error.validator_value}"
    if error.validator_value == "string" and not isinstance(error.instance, list | dict):
        cause += ". Give it as text, in quotes"
    return f"{cause}. {schema.get('description', '')}".strip()
