"""The public face of the runtime."""

import os
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import islice
from typing import Any, TypeVar

from s2s_export.bundle.folder import Bundle
from s2s_export.bundle.manifest import FORMATS, Format
from s2s_export.errors import InputError, OptionError
from s2s_export.runtime.engines import open_engine
from s2s_export.runtime.options import DEFAULT_OPTIONS, DecodeOptions
from s2s_export.runtime.pipeline import Pipeline
from s2s_export.runtime.translation import Translation

T = TypeVar("T")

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
        self._backend, self._threads = backend, threads
        self.pipeline, self.device, self.exact = open_engine(self.bundle, backend, device, exact, threads)

    @cached_property
    def _exact_pipeline(self) -> Pipeline:
        if self.exact:
            return self.pipeline
        return open_engine(self.bundle, self._backend, self.device, True, self._threads).pipeline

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
        self.pipeline.check(options)
        return (
            translation
            for number, window in self.windows(_listed(lines, "lines"))
            for translation in self.pipeline.translate(window, options, number)
        )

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
        return self._exact_pipeline.score(sources, targets, options)

    def windows(self, lines: Iterator[T]) -> Iterator[tuple[int, list[T]]]:
        """Runs of lines that keep all workers busy, each with the number of its first line."""
        number = 1
        while window := list(islice(lines, _STREAM_WINDOW)):
            if len(window) == _STREAM_WINDOW:
                wanted = _LINES_PER_WORKER * self.pipeline.workers.count(len(window))
                window += islice(lines, max(0, wanted - len(window)))
            yield number, window
            number += len(window)


def _listed(lines: Iterable[str], name: str) -> Iterator[str]:
    if isinstance(lines, str | bytes) or not isinstance(lines, Iterable):
        raise InputError(
            f"{name} must be a list of strings, not {type(lines).__name__}; translate takes one string"
        )
    return iter(lines)
