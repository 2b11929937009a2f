"""A JSON number on its way from a dialect to masking."""


class NumberText(str):
    """The digits of a whole JSON number. Unlike the same digits in a string, they are most often a quantity."""

    __slots__ = ()
