"""The public face of the runtime."""

import os
from collections.abc import Callable, Iterable, Iterator
from functools import cache, partial
from pathlib import Path
from threading import Lock
from typing import Any, Self

from s2s_export.bundle.folder import Bundle
from s2s_export.bundle.manifest import FORMATS, Format
from s2s_export.errors import InputError, OptionError, S2SError
from s2s_export.runtime import forks
from s2s_export.runtime.checks import check_options, check_streaming
from s2s_export.runtime.engines import Engine, open_engine
from s2s_export.runtime.memory import WINDOW_BUDGET
from s2s_export.runtime.options import DEFAULT_OPTIONS, DecodeOptions
from s2s_export.runtime.pipeline import Pipeline
from s2s_export.runtime.translation import Translation
from s2s_export.text.lines import MAX_LINE_CHARACTERS

_GREEDY = DecodeOptions(beam_size=1)
_STREAM_WINDOW, _LINES_PER_WORKER = 2048, 1024  # enough lines to sort into even batches


class Translator:
    """Translates with a bundle, by default the shipped German-to-English one.

    The methods take a DecodeOptions, any of its fields by name, or both.
    """

    def __init__(
        self,
        path: str | os.PathLike[str] | None = None,
        *,
        device: str = "auto",
        exact: bool = False,
        backend: Format = "onnx",
        threads: int | None = None,
    ) -> None:
        if backend not in FORMATS:
            raise OptionError(f"backend must be onnx or torchscript, not {backend!r}")
        if threads is not None and (not isinstance(threads, int) or threads < 1):
            raise OptionError(f"threads must be a whole number of at least 1, not {threads!r}")
        self.bundle = Bundle(path)
        self.bundle.folder = self.bundle.folder.absolute()  # a pickled copy may start elsewhere
        self._path = None if path is None else self.bundle.folder
        self._settings: dict[str, Any] = {
            "device": device,
            "exact": exact,
            "backend": backend,
            "threads": threads,
        }
        self._closed, self._lock = False, Lock()
        self._engine: Engine | None = open_engine(self.bundle, **self._settings)
        self.device, self.exact = self._engine.device, self._engine.exact
        forks.watch(self)

    @property
    def pipeline(self) -> Pipeline:
        with self._lock:
            if self._closed:
                raise S2SError("this Translator is closed")
            if self._engine is None:  # after a fork, on the device that the parent took
                settings: dict[str, Any] = self._settings | {"device": self.device}
                self._engine = open_engine(self.bundle, **settings)
            return self._engine.pipeline

    def close(self) -> None:
        """Frees the model and its threads, once any calls still running have ended."""
        self._closed, self._engine = True, None
        self.bundle.unload()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[Any, ...]:
        return partial(type(self), self._path, **self._settings), ()

    def settings(self) -> tuple[Path | None, dict[str, Any]]:
        """The path and the keywords that open it again."""
        return self._path, dict(self._settings)

    def _abandon(self) -> object:
        engine, self._engine, self._lock = self._engine, None, Lock()  # another thread may have held it
        return engine

    def translate(self, text: str, options: DecodeOptions = DEFAULT_OPTIONS, **changes: Any) -> Translation:
        return self.pipeline.translate([text], options.changed(changes))[0]

    def translate_batch(
        self, lines: Iterable[str], options: DecodeOptions = DEFAULT_OPTIONS, **changes: Any
    ) -> list[Translation]:
        return list(self.translate_stream(lines, options, **changes))

    def translate_stream(
        self, lines: Iterable[str], options: DecodeOptions = DEFAULT_OPTIONS, **changes: Any
    ) -> Iterator[Translation]:
        """Lazy and in input order. It reads a bounded number of lines ahead."""
        options = options.changed(changes)
        check_options(self.bundle, options)
        return (
            translation
            for number, window in self.windows(_listed(lines, "lines"), options, _characters)
            for translation in self.pipeline.translate(window, options, number)
        )

    def stream_tokens(
        self, text: str, options: DecodeOptions = _GREEDY, **changes: Any
    ) -> Iterator[Translation]:
        """The greedy translation so far, after each token. The last one is whole."""
        options = options.changed(changes)
        check_options(self.bundle, options)
        check_streaming(self.bundle, options)
        return self.pipeline.stream_tokens(text, options)

    def score(
        self,
        sources: Iterable[str],
        targets: Iterable[str],
        options: DecodeOptions = DEFAULT_OPTIONS,
        **changes: Any,
    ) -> list[Translation]:
        """Each target as a translation of its source, with the exact model's score and log-probabilities."""
        options = options.changed(changes)
        sources, targets = list(_listed(sources, "sources")), list(_listed(targets, "targets"))
        if len(sources) != len(targets):
            raise InputError(f"the sides differ in length: {len(sources)} sources, {len(targets)} targets")
        return self.pipeline.score(sources, targets, options)

    def windows[T](
        self, lines: Iterator[T], options: DecodeOptions, characters: Callable[[T], int]
    ) -> Iterator[tuple[int, list[T]]]:
        """Runs of lines, each with the number of its first: enough for all workers, if their results fit."""
        size_of, number = cache(self.pipeline.footprint(options).of_text), 1
        window: list[T] = []
        most, room = _STREAM_WINDOW, WINDOW_BUDGET
        for line in lines:
            window.append(line)
            room -= size_of(min(characters(line), MAX_LINE_CHARACTERS))
            if len(window) == _STREAM_WINDOW:
                most = max(most, _LINES_PER_WORKER * self.pipeline.workers.count(len(window)))
            if len(window) == most or room <= 0:
                yield number, window
                number, window, room = number + len(window), [], WINDOW_BUDGET
        if window:
            yield number, window


def _listed(lines: Iterable[str], name: str) -> Iterator[str]:
    if isinstance(lines, str | bytes) or not isinstance(lines, Iterable):
        raise InputError(
            f"{name} must be a list of strings, not {type(lines).__name__}; translate takes one string"
        )
    return iter(lines)


def _characters(line: object) -> int:
    return len(line) if isinstance(line, str) else 0  # anything else is refused later, by its number
