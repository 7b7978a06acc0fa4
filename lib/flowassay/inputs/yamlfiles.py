"""Reading and writing YAML: version 1.2 for flowassay's own files, and PyYAML's 1.1 for platforms' exports."""

import re
from pathlib import Path
from typing import Any

import yaml

from flowassay.errors import InputError, Malformed, quote
from flowassay.inputs.files import read_text
from flowassay.inputs.jsontext import MAX_DEPTH

MAX_YAML_BYTES = 10_000_000
MAX_YAML_VALUES = 500_000

_TAG = "tag:yaml.org,2002:"
# YAML 1.2's core schema, and merges. Any other plain value is text.
_PLAIN_VALUES = {
    "null": r"~|null|Null|NULL|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"[-+]?[0-9]+|0o[0-7]+|0x[0-9a-fA-F]+",
    "float": r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?|[-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN)",
    "merge": r"<<",
}


class _Yaml11(yaml.CSafeLoader):
    """Dates stay text, and so does whatever else JSON has no type for."""


class _Yaml12(_Yaml11):
    """`yes`, `no` and `12:30` are text, `010` is ten, and `1e-3` is a number."""

    yaml_implicit_resolvers = {}


class _Writer(yaml.SafeDumper):
    """Quotes text that either version would read as something else."""


def _integer(_: _Yaml12, node: yaml.Node) -> int:
    return int(node.value, 0 if node.value.startswith(("0o", "0x")) else 10)


for _name in ("timestamp", "binary", "value"):
    _Yaml11.add_constructor(_TAG + _name, lambda _, node: str(node.value))
_Yaml12.add_constructor(_TAG + "int", _integer)
for _name, _pattern in _PLAIN_VALUES.items():
    for _user in (_Yaml12, _Writer):
        _user.add_implicit_resolver(_TAG + _name, re.compile(rf"(?:{_pattern})\Z"), None)


def read_yaml(path: Path) -> Any:
    """Read a study, skill, schema, catalogue or toolbox."""
    return _load(read_text(path, MAX_YAML_BYTES), path, _Yaml12)


def export_in(text: str, path: Path | str) -> Any:
    """Parse a platform's export as Dify does, where `yes` is true and `010` is eight."""
    return _load(text, path, _Yaml11)


def yaml_text(value: Any) -> str:
    """Write a value so that `read_yaml` gives it back."""
    return yaml.dump(value, Dumper=_Writer, sort_keys=False, allow_unicode=True, width=110)


def _load(text: str, path: Path | str, reader: type[_Yaml11]) -> Any:
    if len(text) > MAX_YAML_BYTES:
        raise InputError(f"{path}: the YAML is more than {MAX_YAML_BYTES // 10**6} MB long.")
    try:
        _limit_nesting(text, path)
        loader = reader(text)
        root = loader.get_single_node()
        if root is None:
            raise InputError(f"{path}: the file is empty.")
        _vet(root, path)
        return loader.construct_document(root)
    except yaml.MarkedYAMLError as error:
        last = len(text.splitlines())
        line = f", line {min(error.problem_mark.line + 1, last)}" if error.problem_mark else ""
        if "nesting depth" in str(error.problem):
            raise InputError(f"{path}: nested more than {MAX_DEPTH} levels deep.") from None
        raise Malformed(f"{path}{line}: invalid YAML: {error.problem}.") from None
    except (yaml.YAMLError, ValueError) as error:
        raise Malformed(f"{path}: invalid YAML: {str(error).splitlines()[0]}.") from None


def _limit_nesting(text: str, path: Path | str) -> None:
    """libyaml builds its tree by recursion in C, where too deep a file would crash the process."""
    depth = 0
    for event in yaml.parse(text, _Yaml11):
        depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
        if depth > MAX_DEPTH:
            raise InputError(f"{path}: nested more than {MAX_DEPTH} levels deep.")


def _vet(root: yaml.Node, path: Path | str) -> None:
    """Refuse alias bombs and repeated keys, and keep keys such as `4.10` or `no` as they are typed."""
    level, values = [root], 0
    for _ in range(MAX_DEPTH):
        below: list[yaml.Node] = []
        for node in level:
            if isinstance(node, yaml.SequenceNode):
                below += node.value
            elif isinstance(node, yaml.MappingNode):
                seen = set()
                for key, value in node.value:
                    place = f"{path}, line {key.start_mark.line + 1}"
                    if not isinstance(key, yaml.ScalarNode):
                        raise InputError(f"{place}: put quotes around text that starts with {{ or [.")
                    if key.value in seen:
                        raise InputError(f"{place}: the key {quote(key.value)} appears twice.")
                    seen.add(key.value)
                    if key.value != "<<":
                        key.tag = _TAG + "str"
                    below.append(value)
            if values + len(below) > MAX_YAML_VALUES:
                raise InputError(f"{path}: expands to more than {MAX_YAML_VALUES:,} values.")
        if not below:
            return
        level, values = below, values + len(below)
    raise InputError(f"{path}: nested more than {MAX_DEPTH} levels deep.")
