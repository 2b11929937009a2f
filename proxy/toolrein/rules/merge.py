"""Merges the rule files into one document, before validation. An entry or a setting may be defined only once."""

from collections.abc import Iterable, Iterator
from difflib import get_close_matches
from typing import Any, get_origin

from toolrein.rules.diagnostics import Finding, KeyPath, nearest
from toolrein.rules.document import Document
from toolrein.rules.schema import Defaults, Rules, ToolEntry
from toolrein.rules.sections import is_section, type_at

_ANCHOR_HOLDER = "x-"
_SECTIONS = list(Rules.spellings())
_ENTRY_KEYS = list(ToolEntry.spellings())
_ONLY_ENTRY_KEYS = set(_ENTRY_KEYS) - {*_SECTIONS, *Defaults.spellings()}


def merge(documents: Iterable[Document]) -> Document:
    merged = Document()
    for document in documents:
        merged.errors += document.errors
        sections = {key: value for key, value in document.data.items() if not key.startswith(_ANCHOR_HOLDER)}
        if "agents" in sections and not sections["agents"]:
            del sections["agents"]
            message = "is empty; add an agent with `toolrein key new NAME`, or remove it to check no keys"
            merged.errors.append(document.locate(Finding(("agents",), message)))
        if sections.get("egress", ()) is None:
            del sections["egress"]
            message = "has no value; list hosts, write [] to allow only the upstreams, or remove it"
            merged.errors.append(document.locate(Finding(("egress",), message)))
        approvals = sections.get("approvals")
        if isinstance(approvals, dict) and not approvals.get("approvers", True):
            del approvals["approvers"]
            message = (
                "is empty; add one with `toolrein key approver NAME`, or remove it to let the admin decide"
            )
            merged.errors.append(document.locate(Finding(("approvals", "approvers"), message)))
        _join(merged, merged.data, document, sections, ())
    return merged


def _join(merged: Document, into: dict[str, Any], source: Document, new: dict[str, Any], at: KeyPath) -> None:
    for key, value in new.items():
        path = (*at, key)
        kind = type_at(Rules, path)
        is_entry = get_origin(type_at(Rules, at)) is dict
        joins_keys = not is_entry and (is_section(kind) or get_origin(kind) is dict)
        joins_items = not at and get_origin(kind) is tuple
        if value is None and (joins_keys or joins_items):
            continue
        if joins_keys and isinstance(value, dict) and isinstance(into.setdefault(key, {}), dict):
            merged.places.setdefault(path, source.places[path])
            _join(merged, into[key], source, value, path)
        elif joins_items:
            merged.places.setdefault(path, source.places[path])
            items = into.setdefault(key, [])
            is_list = isinstance(value, list)
            for n, item in enumerate(value if is_list else [value]):
                copy_places(merged, (*path, len(items)), source, item, (*path, n) if is_list else path)
                items.append(item)
        elif key in into:
            merged.errors.append(source.locate(Finding(path, f"already defined at {merged.places[path]}")))
        else:
            into[key] = value
            copy_places(merged, path, source, value, path)


def copy_places(merged: Document, path: KeyPath, source: Document, value: object, origin: KeyPath) -> None:
    """Record that `value`, now at `path` in `merged`, was written at `origin` in `source`."""
    merged.places[path] = source.places[origin]
    if isinstance(value, dict | list):
        for key, child in value.items() if isinstance(value, dict) else enumerate(value):
            copy_places(merged, (*path, key), source, child, (*origin, key))


def with_tools_line(document: Document) -> Document:
    """Move top-level tool entries under `tools`. If the file has that line, they stay, as errors."""
    names = [name for name, value in document.data.items() if _is_entry(name, value)]
    if not names or "tools" in document.data:
        return document
    data = {key: value for key, value in document.data.items() if key not in names}
    data["tools"] = {name: document.data[name] for name in names}
    places = {
        ("tools", *path) if path and path[0] in names else path: place
        for path, place in document.places.items()
    }
    return Document(data, places | {("tools",): document.places[(names[0],)]}, document.errors)


def _is_entry(name: str, value: object) -> bool:
    """Whether a top-level key looks like a tool entry. If in doubt, it is reported as an unknown section."""
    if name.startswith("x-") or not isinstance(value, dict):
        return False
    if get_close_matches(name.casefold(), _SECTIONS, cutoff=0.8):
        return False
    if nearest(name, _SECTIONS):  # `lookup` is a little like `loops`
        return not _ONLY_ENTRY_KEYS.isdisjoint(value)
    return any(
        key in _ENTRY_KEYS or (not isinstance(item, dict) and nearest(key, _ENTRY_KEYS))
        for key, item in value.items()
    )


def entries_with_schema(data: dict[str, Any]) -> Iterator[tuple[KeyPath, dict[str, Any]]]:
    """The tool entries that have a `schema`. `data` is not yet validated, so it may have any shape."""
    tables: list[tuple[KeyPath, object]] = [(("tools",), data.get("tools"))]
    for section in ("tasks", "agents"):
        owners = _mappings(data.get(section))
        tables += [((section, name, "restrict"), owner.get("restrict")) for name, owner in owners]
    for path, table in tables:
        yield from (((*path, name), entry) for name, entry in _mappings(table) if "schema" in entry)


def _mappings(table: object) -> list[tuple[str, dict[str, Any]]]:
    items = table.items() if isinstance(table, dict) else ()
    return [(name, value) for name, value in items if isinstance(value, dict)]
