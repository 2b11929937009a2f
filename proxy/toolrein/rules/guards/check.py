"""What a guard module declares in order to add a key under `args`. See docs/contribute/guards.md."""

from collections.abc import Callable
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import AfterValidator

from toolrein.rules.values import Name, OneOrMany

LEAST_EFFORT = 8  # that of handling plain JSON


class Check(NamedTuple):
    """One key of a guard, such as `max` or `under`: how it is written, documented and enforced."""

    key: str
    setting: Any  # the pydantic type of the key's value in a rule file
    description: str  # for the reference and for editors
    run: Callable[..., str | None]  # given a value and the setting: None, or what completes "`field` ..."
    summary: str  # completes "`field` ..." for end users, so it quotes neither the value nor the setting
    takes: Literal["text", "text or list", "any"] = "text"  # with "text", other values fail before `run`
    effort: int = LEAST_EFFORT  # CPU time for each byte of the value, in units of 20 ns
    is_allow_list: bool = False  # the setting is a list, and a longer one lets more values pass
    needs_arguments: bool = False  # `run` gets all the call's arguments as its third parameter
    # Given text that fails and the setting: what a session grant covers, as phrases that complete "`field` ...".
    # Absent or empty: that exact value alone.
    scopes: Callable[[str, Any], list[str]] | None = None
    # Given a value and the setting: how the value misses it, for an approver, such as "150 is over 100", or None.
    compare: Callable[[Any, Any], str | None] | None = None


def _not_empty(items: tuple[Any, ...]) -> tuple[Any, ...]:
    if not items:
        raise ValueError("the list is empty; fill it or remove it")
    return items


NotEmpty = AfterValidator(_not_empty)


def list_of(read: Callable[[str], str] = str) -> Any:
    """The type of a setting that lists one or more texts. `read` normalises each, or raises ValueError."""
    return Annotated[
        tuple[Annotated[Name, AfterValidator(lambda text: read(text))], ...], OneOrMany, NotEmpty
    ]
