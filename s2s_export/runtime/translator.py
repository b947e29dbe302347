"""Translator, the public interface of the runtime."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import cache, partial
from itertools import chain
from pathlib import Path
from threading import Lock
from typing import Any, Self

from s2s_export.bundle.contract import FORMATS, Format
from s2s_export.bundle.folder import Bundle
from s2s_export.errors import InputError, OptionError, S2SError
from s2s_export.files import StrPath
from s2s_export.runtime import forks
from s2s_export.runtime.backends.selection import open_backend
from s2s_export.runtime.memory import WINDOW_BUDGET
from s2s_export.runtime.options import DEFAULT_OPTIONS, DecodeOptions
from s2s_export.runtime.pipeline import Pipeline
from s2s_export.runtime.processing.preprocessing import check_options
from s2s_export.runtime.translation import Translation
from s2s_export.text.lines import MAX_LINE_CHARACTERS

_GREEDY = DecodeOptions(beam_size=1)
_MIN_WINDOW, _LINES_PER_THREAD = 2048, 1024  # enough lines to sort into even batches


class Translator:
    """Translates with a bundle, by default the shipped German-to-English one.

    The methods take a DecodeOptions, any of its fields by name, or both.
    Where a method takes `first_line`, error messages count lines from that number.
    """

    def __init__(
        self,
        path: StrPath | None = None,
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
        self._settings: dict[str, Any] = dict(device=device, exact=exact, backend=backend, threads=threads)  # noqa: C408
        self._closed, self._lock = False, Lock()
        self._pipeline: Pipeline | None = self._open(device)
        forks.watch(self)

    def _open(self, device: str) -> Pipeline:
        bundle, format, threads = self.bundle, self._settings["backend"], self._settings["threads"]
        backend, scheduler, self.device, self.exact = open_backend(
            bundle, format, device, self._settings["exact"], threads
        )
        pipeline, device, lock = Pipeline(bundle, backend, scheduler), self.device, Lock()
        if self.exact:
            return pipeline
        for graph in bundle.manifest.variant(format, device.partition(":")[0], exact=True):
            bundle.load(graph)  # now, because the folder may be replaced before they are needed
        open_once = cache(lambda: Pipeline(bundle, *open_backend(bundle, format, device, True, threads)[:2]))

        def open_exact() -> Pipeline:
            with lock:  # or each thread that asks meanwhile would open the graphs too
                return open_once()

        return replace(pipeline, open_exact=open_exact)

    @property
    def pipeline(self) -> Pipeline:
        with self._lock:
            if self._closed:
                raise S2SError("this Translator is closed")
            if self._pipeline is None:  # after a fork
                self._pipeline = self._open(self.device)
            return self._pipeline

    def close(self) -> None:
        """Frees the model and its threads, once any calls that are still running have ended."""
        self._closed, self._pipeline = True, None
        self.bundle.unload()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[Any, ...]:
        return partial(type(self), self._path, **self._settings), ()

    def settings(self) -> tuple[Path | None, dict[str, Any]]:
        """Returns the path and the keywords that open this translator again."""
        return self._path, dict(self._settings)

    def _abandon(self) -> object:
        pipeline, self._pipeline, self._lock = self._pipeline, None, Lock()  # another thread may hold it
        return pipeline

    def translate(self, text: str, options: DecodeOptions = DEFAULT_OPTIONS, **changes: Any) -> Translation:
        return self.pipeline.translate([text], options.changed(changes))[0]

    def translate_batch(
        self, lines: Iterable[str], options: DecodeOptions = DEFAULT_OPTIONS, **changes: Any
    ) -> list[Translation]:
        return list(self.translate_stream(lines, options, **changes))

    def translate_stream(
        self,
        lines: Iterable[str],
        options: DecodeOptions = DEFAULT_OPTIONS,
        *,
        first_line: int = 1,
        **changes: Any,
    ) -> Iterator[Translation]:
        """Yields translations in input order, and reads only a bounded number of lines ahead."""
        options = options.changed(changes)
        check_options(self.bundle, options)
        windows = self._windows(iterate_lines(lines, "lines"), options, _characters, first_line)
        return chain.from_iterable(self.pipeline.translate(it, options, number) for number, it in windows)

    def stream_tokens(
        self, text: str, options: DecodeOptions = _GREEDY, *, first_line: int = 1, **changes: Any
    ) -> Iterator[Translation]:
        """Yields the greedy translation so far after each token. The last one is complete."""
        options = options.changed(changes)
        check_options(self.bundle, options, streaming=True)
        return self.pipeline.stream_tokens(text, options, first_line)

    def score(
        self,
        sources: Iterable[str],
        targets: Iterable[str],
        options: DecodeOptions = DEFAULT_OPTIONS,
        **changes: Any,
    ) -> list[Translation]:
        """Returns each target as a translation of its source, with the exact model's log-probabilities."""
        sources, targets = list(iterate_lines(sources, "sources")), list(iterate_lines(targets, "targets"))
        if len(sources) != len(targets):
            raise InputError(f"the sides differ in length: {len(sources)} sources, {len(targets)} targets")
        return list(self.score_stream(zip(sources, targets, strict=True), options, **changes))

    def score_stream(
        self, pairs: Iterable[tuple[str, str]], options: DecodeOptions = DEFAULT_OPTIONS, **changes: Any
    ) -> Iterator[Translation]:
        """Scores (source, target) pairs as `score` does, and reads only a bounded number ahead."""
        options = options.changed(changes)
        check_options(self.bundle, options)
        windows = self._windows(iter(pairs), options, lambda pair: max(map(_characters, pair)), 1)
        return chain.from_iterable(self.pipeline.score(it, options, number) for number, it in windows)

    def _windows[T](
        self, lines: Iterator[T], options: DecodeOptions, characters: Callable[[T], int], number: int
    ) -> Iterator[tuple[int, list[T]]]:
        """Yields as many lines as all threads need and memory allows, with the first one's number."""
        size_of = cache(self.pipeline.footprint(options).of_text)
        window: list[T] = []
        most, room = _MIN_WINDOW, WINDOW_BUDGET
        for line in lines:
            window.append(line)
            room -= size_of(min(characters(line), MAX_LINE_CHARACTERS))
            if len(window) == _MIN_WINDOW:
                most = max(most, _LINES_PER_THREAD * self.pipeline.scheduler.thread_count(len(window)))
            if len(window) == most or room <= 0:
                yield number, window
                number, window, room = number + len(window), [], WINDOW_BUDGET
        if window:
            yield number, window


def iterate_lines(lines: Iterable[str], name: str) -> Iterator[str]:
    if isinstance(lines, str | bytes) or not isinstance(lines, Iterable):
        kind = type(lines).__name__
        raise InputError(f"{name} must be a list of strings, not {kind}; translate takes one string")
    return iter(lines)


def _characters(line: object) -> int:
    return len(line) if isinstance(line, str) else 0  # preprocessing refuses any other type, by its number
