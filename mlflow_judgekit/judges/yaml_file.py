"""Reading a YAML file strictly and within limits, and writing one for people to read."""

from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml

from mlflow_judgekit.core.errors import InputError
from mlflow_judgekit.core.files import reason_of

MAX_CHARACTERS = 1_000_000
MAX_DEPTH = 50
_LINE_LENGTH = 100


def read_yaml(path: str | Path) -> Any:
    try:
        with Path(path).open(encoding="utf-8-sig") as file:
            text = file.read(MAX_CHARACTERS + 1)
        return _StrictLoader(text, path).get_single_data()
    except InputError:
        raise
    except UnicodeDecodeError as error:
        raise InputError(
            "{path} is not in the UTF-8 encoding. Save it as UTF-8.", path=path
        ) from error
    except OSError as error:
        raise InputError(
            "{path} cannot be read: {reason}. Check the path.", path=path, reason=reason_of(error)
        ) from error
    except (yaml.YAMLError, ValueError) as error:  # A date such as 2027-13-01 is a ValueError.
        raise InputError("{path} is not valid YAML: {reason}", path=path, reason=error) from error


def yaml_entry(key: str, value: Any) -> str:
    """Write one key of a file. Long text is a literal block, if that reads back unchanged."""
    entry = {key: value}
    if isinstance(value, str) and ("\n" in value or len(value) > _LINE_LENGTH):
        with suppress(yaml.YAMLError):
            block = _literal_block(key, value)
            if yaml.safe_load(block + "next: 0") == entry | {"next": 0}:
                return block
    readable = yaml.safe_dump(entry, allow_unicode=True, sort_keys=False, width=_LINE_LENGTH)
    return readable if yaml.safe_load(readable) == entry else yaml.safe_dump(entry, sort_keys=False)


def _literal_block(key: str, text: str) -> str:
    # PyYAML's own writer gives up on a block at the first tab or trailing space.
    indentation = "2" if text[0].isspace() else ""
    ending = "+" if text.endswith("\n") else "-"
    lines = (line and f"  {line}" for line in text.removesuffix("\n").split("\n"))
    return "\n".join([f"{key}: |{indentation}{ending}", *lines, ""])


class _StrictLoader(yaml.SafeLoader):
    def __init__(self, text: str, path: str | Path) -> None:
        self._path = path
        self._require_within_limits(len(text), 0)
        super().__init__(text)
        self._depth = 0
        # The size and depth of each finished node, as if its aliases were written out.
        self._extents: dict[yaml.Node, tuple[int, int]] = {}

    def compose_node(self, parent: yaml.Node | None, index: Any) -> yaml.Node:
        is_alias = self.check_event(yaml.AliasEvent)
        self._depth += 1
        self._require_within_limits(0, self._depth)
        node = super().compose_node(parent, index)
        self._depth -= 1
        if not is_alias:
            self._extents[node] = self._extent(node)
        # An alias to an unfinished node stands inside that node, and so never ends.
        self._require_within_limits(*self._extents.get(node, (0, MAX_DEPTH + 1)))
        return node

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        # YAML keeps the last of two equal keys, which would silently drop rules or criteria.
        keys = Counter(str(key.value).strip().lower() for key, _ in node.value)
        for key, times in keys.most_common(1):
            if times > 1:
                raise InputError(
                    "{path} has the key {key!r} twice. Join the two.", path=self._path, key=key
                )
        return super().construct_mapping(node, deep)

    def _extent(self, node: yaml.Node) -> tuple[int, int]:
        if isinstance(node, yaml.ScalarNode):
            return len(node.value) + 1, 1
        is_mapping = isinstance(node, yaml.MappingNode)
        children = [part for pair in node.value for part in pair] if is_mapping else node.value
        extents = [self._extents[child] for child in children]
        return 1 + sum(size for size, _ in extents), 1 + max((d for _, d in extents), default=0)

    def _require_within_limits(self, size: int, depth: int) -> None:
        if size > MAX_CHARACTERS:
            raise InputError(
                "{path} holds more than {limit:,} characters, counting what its aliases repeat. "
                "Shorten it.",
                path=self._path,
                limit=MAX_CHARACTERS,
            )
        if depth > MAX_DEPTH:
            raise InputError(
                "{path} is nested more than {limit} levels deep, counting what its aliases "
                "repeat. Flatten it.",
                path=self._path,
                limit=MAX_DEPTH,
            )
