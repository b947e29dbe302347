"""Routes the log of one API call, so that the call prints nothing unless it is asked to."""

import logging
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

_LOGGERS = [logging.getLogger("s2s_export"), logging.getLogger("s2s_training")]


class _Collector(logging.Handler):
    def __init__(self, verbose: bool) -> None:
        super().__init__()
        self.warnings: list[str] = []
        self._verbose, self._thread = verbose, threading.get_ident()

    def emit(self, record: logging.LogRecord) -> None:
        if record.thread == self._thread:  # another thread may be in another call
            if record.levelno >= logging.WARNING:
                self.warnings.append(record.getMessage())
            if self._verbose:
                sys.stderr.write(record.getMessage() + "\n")


@contextmanager
def collected_warnings(verbose: bool = False) -> Iterator[list[str]]:
    """Yields a list that fills with the warnings. The application's own handlers still get each record."""
    collector = _Collector(verbose)
    with ExitStack() as stack:
        for logger in _LOGGERS:
            logger.addHandler(collector)
            stack.callback(logger.removeHandler, collector)
            if verbose and not logger.isEnabledFor(logging.INFO):
                stack.callback(logger.setLevel, logger.level)
                logger.setLevel(logging.INFO)
        yield collector.warnings
