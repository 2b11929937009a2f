"""The base of every mapping in a rule file, and ways to walk them that need no list of their keys."""

from collections.abc import Mapping
from types import NoneType, UnionType
from typing import Annotated, Any, ClassVar, TypeGuard, Union, get_args, get_origin

from pydantic import (
    AliasChoices,
    BaseModel,
    ConfigDict,
    PrivateAttr,
    ValidationInfo,
    field_validator,
    model_validator,
)

from toolrein.rules.diagnostics import KeyPath, Place
from toolrein.rules.values import Written


class Section(BaseModel):
    """A mapping in a rule file, which remembers where each of its keys stood."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    short_form: ClassVar[Written | None] = None  # what may stand for the whole mapping

    _places: dict[str, str] = PrivateAttr(default_factory=dict)

    def at(self, field: str = "") -> str | None:
        """The `file:line` of a field, else of the section. None if the section comes from no file."""
        # Ten times as quick as `self._places`.
        places: dict[str, str] = (self.__pydantic_private__ or {})["_places"]
        return places.get(field) or places.get("")

    @classmethod
    def spellings(cls) -> dict[str, str]:
        """Each key that a file may use, and the attribute that it sets."""
        found = {}
        for name, field in cls.model_fields.items():
            alias = field.validation_alias or name
            for key in alias.choices if isinstance(alias, AliasChoices) else [alias]:
                found[str(key)] = name
        return found

    @model_validator(mode="before")
    @classmethod
    def _read_empty_section(cls, data: object) -> object:
        return {} if data is None else data

    @field_validator("*", mode="before")
    @classmethod
    def _read_empty_value(cls, value: object, info: ValidationInfo) -> object:
        """A key with no value is empty if its default is. Else it is an error: `tools:` must not mean all."""
        if value is not None:
            return value
        default = cls.model_fields[info.field_name or ""].default
        if default == {} or isinstance(default, Section):
            return {}
        if default == ():
            return ()
        raise ValueError("has no value; give it one or remove it")


def is_section(kind: object) -> TypeGuard[type[Section]]:
    return isinstance(kind, type) and issubclass(kind, Section)


def type_at(kind: Any, path: KeyPath) -> Any:
    """The type that the schema expects at `path`, or None if it has no such key."""
    for part in path:
        if is_section(kind):
            name = kind.spellings().get(str(part))
            kind = _bare(kind.model_fields[name].annotation) if name else None
        elif get_origin(kind) in (dict, tuple):
            kind = _bare(get_args(kind)[1 if get_origin(kind) is dict else 0])
        else:
            return None
    return kind


def _bare(kind: Any) -> Any:
    if get_origin(kind) in (Annotated, Union, UnionType):
        return _bare(next(inner for inner in get_args(kind) if inner is not NoneType))
    return kind


def stamp(value: object, places: Mapping[KeyPath, Place], path: KeyPath = ()) -> None:
    """Record in every Section within `value` the file and line of its keys, so that verdicts can cite them."""
    if isinstance(value, Section):
        found = {"": str(places[path])} if path in places else {}
        for key, name in value.spellings().items():
            if place := places.get((*path, key)):
                found[name] = str(place)
                stamp(getattr(value, name), places, (*path, key))
        value._places = found
    elif isinstance(value, dict):
        for key, entry in value.items():
            stamp(entry, places, (*path, key))
    elif isinstance(value, tuple):
        for n, item in enumerate(value):
            # A list of one may be written without its brackets.
            stamp(item, places, (*path, n) if (*path, n) in places else path)
