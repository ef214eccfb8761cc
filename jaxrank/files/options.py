"""What a user can say about a file, and how a message asks for it."""

from dataclasses import dataclass
from typing import Literal, get_args

Merge = Literal["sum", "max", "min", "mean"]


@dataclass(frozen=True, kw_only=True)
class Options:
    """`read_graph` describes each. None leaves it to the file."""

    source: str | int | None = None
    target: str | int | None = None
    weight: str | int | None = None
    unweighted: bool = False
    undirected: bool | None = None
    bipartite: bool | None = None
    merge: Merge | None = None
    skip_bad_rows: bool = False
    header: bool | None = None
    comments: bool | None = None
    skip_lines: int = 0
    delimiter: str | None = None
    decimal: str | None = None
    encoding: str = "utf-8"
    adjacency: bool = False
    matrix: bool | None = None
    as_flags: bool = False  # They came from a command line, where columns count from 1.
    flag_prefix: str = ""  # It follows the dashes of each flag, as "seeds-" does in --seeds-header.

    def __post_init__(self) -> None:
        if self.weight is not None and self.unweighted:
            raise ValueError(
                f"pass {self.say('weight')} or {self.say('unweighted', True)}, not both"
            )
        if (self.source is None) != (self.target is None):
            raise ValueError(f"pass both {self.say('source')} and {self.say('target')}")
        for name, valid, wanted in [
            ("merge", self.merge in (None, *get_args(Merge)), "sum, max, min or mean"),
            ("decimal", self.decimal in (None, ".", ","), "'.' or ','"),
            (
                "delimiter",
                _is_delimiter(self.delimiter),
                "'::' or one ASCII character, and no quote",
            ),
            ("header", isinstance(self.header, bool | None), "True or False"),
            ("skip_lines", self.skip_lines >= 0, "at least 0"),
        ]:
            if not valid:
                raise ValueError(f"{self.say(name)} must be {wanted}, not {getattr(self, name)!r}")

    def say(self, name: str, value: object = ...) -> str:
        """An option as this user would write it."""
        if not self.as_flags:
            return f"{name}=" + ("" if value is ... else repr(value))
        if (name, value) == ("undirected", False):
            return "--directed"
        flag = ("--no-" if value is False else "--") + self.flag_prefix + name.replace("_", "-")
        return flag if value is ... or isinstance(value, bool) else f"{flag} {value}"

    def either(self, name: str) -> str:
        return f"{self.say(name, True)} or {self.say(name, False)}"


def _is_delimiter(text: str | None) -> bool:
    return text in (None, "::") or (
        text is not None and len(text) == 1 and text.isascii() and text not in '"\r\n\0'
    )
