"""YAML as it was typed. Left alone, PyYAML drops a repeated key and reads `010` as 8."""

from typing import Any

import yaml


def repeated_key(mapping: yaml.MappingNode) -> yaml.ScalarNode | None:
    seen = set()
    for key, _ in mapping.value:
        if isinstance(key, yaml.ScalarNode) and key.value != "<<":
            if key.value in seen:
                return key
            seen.add(key.value)
    return None


class ManifestLoader(getattr(yaml, "CSafeLoader", yaml.SafeLoader)):  # type: ignore[misc]
    """What would not read back as it was typed, such as `1_000` or `no`, stays text."""

    def construct_document(self, node: yaml.Node) -> Any:
        _refuse_repeats(node, set())
        return super().construct_document(node)

    def integer(self, node: yaml.ScalarNode) -> int | str:
        value = self.construct_yaml_int(node)
        return value if str(value) == node.value else node.value

    def boolean(self, node: yaml.ScalarNode) -> bool | str:
        spelled_out = node.value.lower() in ("true", "false")
        return self.construct_yaml_bool(node) if spelled_out else node.value


ManifestLoader.add_constructor("tag:yaml.org,2002:int", ManifestLoader.integer)
ManifestLoader.add_constructor("tag:yaml.org,2002:bool", ManifestLoader.boolean)


def _refuse_repeats(node: yaml.Node, visited: set[yaml.Node]) -> None:
    """Before anything is built, since `<<` then brings keys that may be overridden."""
    if isinstance(node, yaml.ScalarNode) or node in visited:
        return
    visited.add(node)
    children = node.value
    if isinstance(node, yaml.MappingNode):
        if key := repeated_key(node):
            line = key.start_mark.line + 1
            raise yaml.YAMLError(f"line {line} repeats the key {key.value!r}; remove one")
        children = [value for _, value in node.value]
    for child in children:
        _refuse_repeats(child, visited)
