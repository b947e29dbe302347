"""A peer's worker program in an environment of its own, which answers each line of JSON with one."""

import json
import subprocess
from pathlib import Path
from typing import Any, Self


class Pipe:
    def __init__(self, python: Path, worker: str, *arguments: Path, **process: Any) -> None:
        command = [python.absolute(), Path(__file__).with_name(worker).absolute(), *arguments]
        self._process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, **process
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._process.communicate()

    def request(self, **fields: object) -> list:
        print(json.dumps(fields), file=self._process.stdin, flush=True)
        return json.loads(self._process.stdout.readline())
