"""A three-way merge of dvc.yaml: the project's takes up what the template has changed, and keeps its user's edits.

`formers` are what earlier templates held in the same place. Whatever is in one of them is vocabx's, to replace or
remove. Whatever is in none, nor in today's, is the user's.
"""

from typing import Any

from ruamel.yaml import CommentedMap, CommentedSeq


def merge(project: CommentedMap, formers: list[Any], template: dict[str, Any], place: str = "") -> list[str]:
    """Edit `project` in place, which keeps its comments. Gives the places where a user's value hides a new one."""
    conflicts = []
    position = 0
    for key, new in template.items():
        olds = _values_at(key, formers)
        value = project.get(key)
        if value is None:
            project.insert(position, key, _node(new))
        elif isinstance(value, dict) and isinstance(new, dict):
            conflicts += merge(project[key], olds, new, f"{place}{key}.")
        elif isinstance(value, list) and isinstance(new, list):
            _merge_list(value, olds, new)
        elif value in olds and value != new:
            project[key] = _node(new)
        elif value != new and new not in olds:
            conflicts.append(f"{place}{key}")
        position = list(project).index(key) + 1

    for key in [key for key in project if key not in template]:
        olds = _values_at(key, formers)
        if olds and isinstance(project[key], list):
            _merge_list(project[key], olds, [])
            if project[key]:
                continue
        if olds:
            del project[key]
    return conflicts


def _merge_list(entries: list[Any], formers: list[Any], template: list[Any]) -> None:
    shipped = [entry for former in formers if isinstance(former, list) for entry in former]
    for index in reversed(range(len(entries))):
        if entries[index] in shipped and entries[index] not in template:
            del entries[index]
    position = 0
    for entry in template:
        names = [_name_of(present) for present in entries]
        if _name_of(entry) in names:
            position = names.index(_name_of(entry))
        else:
            entries.insert(position, _node(entry))
        position += 1


def _name_of(entry: Any) -> Any:
    """An output is a path, or a path with its options, which the user may have changed."""
    return next(iter(entry)) if isinstance(entry, dict) and len(entry) == 1 else entry


def _values_at(key: str, formers: list[Any]) -> list[Any]:
    return [former[key] for former in formers if isinstance(former, dict) and key in former]


def _node(value: Any) -> Any:
    """A copy in block style. It shares nothing, so YAML writes it without anchors that could clash."""
    node: CommentedMap | CommentedSeq
    if isinstance(value, dict):
        node = CommentedMap((key, _node(child)) for key, child in value.items())
    elif isinstance(value, list):
        node = CommentedSeq(map(_node, value))
    else:
        return value
    node.fa.set_block_style()
    return node
