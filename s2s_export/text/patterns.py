"""Regular expressions that are compiled when they are first used."""

import re
from typing import Any, cast


class _LazyPattern:
    def __init__(self, pattern: str, flags: int) -> None:
        self.pattern, self.flags = pattern, flags

    def __getattr__(self, name: str) -> Any:
        setattr(self, name, found := getattr(re.compile(self.pattern, self.flags), name))
        return found


def lazy_pattern(pattern: str, flags: int = 0) -> re.Pattern[str]:
    """A pattern with a whole script in it takes milliseconds to compile, and most lines never need it."""
    return cast(re.Pattern[str], _LazyPattern(pattern, flags))
