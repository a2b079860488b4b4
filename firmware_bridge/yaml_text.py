"""Parsing YAML by the rules of version 1.2.

PyYAML follows version 1.1, in which `32:48` is a number in base 60, `010` is 8 and `on` is true.
"""

import re
from itertools import chain
from typing import Any

import yaml
from yaml._yaml import CParser
from yaml.composer import Composer
from yaml.constructor import SafeConstructor
from yaml.resolver import BaseResolver

_PLAIN_SCALARS = {
    "null": r"~|null|Null|NULL|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"[-+]?([0-9]+(_[0-9]+)*|0x[0-9a-fA-F]+|0o[0-7]+|0b[01]+)",
    "float": r"[-+]?(\.[0-9]+|[0-9][0-9_]*(\.[0-9_]*)?)([eE][-+]?[0-9]+)?",
    "merge": r"<<",
}
# Nested aliases multiply. This is room for thousands of assets that share their settings.
_MOST_ALIASED_CHARACTERS = 10**6


class _Loader(Composer, CParser, SafeConstructor, BaseResolver):
    """libyaml's parser accepts tabs in JSON, but its composer would crash on deep nesting."""

    def __init__(self, text: str) -> None:
        CParser.__init__(self, text)
        for base in (Composer, SafeConstructor, BaseResolver):
            base.__init__(self)
        self._sizes: dict[yaml.Node, int] = {}
        self._aliased = 0

    def compose_node(self, parent: yaml.Node | None, index: Any) -> yaml.Node:
        """Counts how much text each node stands for, so that a few lines cannot fill the memory."""
        event = self.peek_event()
        node = super().compose_node(parent, index)
        if isinstance(event, yaml.AliasEvent):
            # An alias inside its own anchor has no size yet, and no end.
            self._aliased += self._sizes.get(node, _MOST_ALIASED_CHARACTERS)
            if self._aliased >= _MOST_ALIASED_CHARACTERS:
                line = f"line {event.start_mark.line + 1}" if event.start_mark else "its end"
                raise ValueError(f"its aliases stand for over 1 MB of text at {line}; use fewer")
        elif isinstance(node, yaml.ScalarNode):
            self._sizes[node] = 2 + len(node.value)
        else:
            parts = chain(*node.value) if isinstance(node, yaml.MappingNode) else node.value
            self._sizes[node] = 2 + sum(self._sizes[part] for part in parts)
        return node

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        """PyYAML would let the last of two equal keys win in silence."""
        node, seen = super().compose_mapping_node(anchor), set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode) and key.value != "<<":
                if (name := self.construct_object(key)) in seen:
                    raise ValueError(f"duplicate key '{name}' at line {key.start_mark.line + 1}")
                seen.add(name)
        return node

    def _integer(self, node: yaml.ScalarNode) -> int:
        return int(node.value, 0 if re.search("[xob]", node.value) else 10)


_Loader.add_constructor("tag:yaml.org,2002:int", _Loader._integer)  # type: ignore[type-var]
for _kind, _pattern in _PLAIN_SCALARS.items():
    _Loader.add_implicit_resolver(f"tag:yaml.org,2002:{_kind}", re.compile(f"({_pattern})$"), None)


def parse_yaml(text: str) -> object:
    """Raises ValueError with the cause and its line."""
    try:
        return _Loader(text).get_single_data()
    except (yaml.YAMLError, RecursionError) as error:
        cause = str(error).replace('in "<unicode string>", ', "at ")
        raise ValueError(" ".join(cause.split())) from error
    except (LookupError, AttributeError, TypeError) as error:  # as PyYAML does for `!!bool 7`
        raise ValueError("a value does not fit the !! tag before it; remove the tag") from error
