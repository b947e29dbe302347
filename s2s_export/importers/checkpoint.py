"""A foreign checkpoint: read without running its code, and taken apart weight by weight."""

import argparse
import pickle
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from s2s_export.errors import CheckpointError

_ALLOWED_TYPES = [argparse.Namespace]  # OpenNMT-py's options
_MAX_NAMED = 5


def load_checkpoint(path: Path) -> dict[str, Any]:
    with path.open("rb") as stream, torch.serialization.safe_globals([*_ALLOWED_TYPES]):
        try:
            content = torch.load(stream, map_location="cpu", weights_only=True)
        except Exception as error:  # a broken file fails in many ways
            raise CheckpointError(f"{path} {_unreadable(path, error)}") from error
    if not isinstance(content, dict):
        raise CheckpointError(f"{path} holds a {type(content).__name__}, not a checkpoint")
    return {str(key): value for key, value in content.items()}


def _unreadable(path: Path, error: Exception) -> str:
    types = []
    if isinstance(error, pickle.UnpicklingError) and zipfile.is_zipfile(path):
        types = sorted(torch.serialization.get_unsafe_globals_in_checkpoint(path))
    if not types:
        return "is cut short, or is not a PyTorch checkpoint of plain data"
    fix = (
        "convert an OpenNMT-py 2.x checkpoint to 3.x first"
        if any(name.startswith("torchtext") for name in types)
        else "save the model's state_dict() in its place"
    )
    return f"holds objects that would run code as they load ({_some(types)}): {fix}"


class CheckpointReader:
    """Hands out a checkpoint's weights, and collects every reason why it cannot be run exactly."""

    def __init__(self, path: Path, toolkit: str) -> None:
        self.path, self.toolkit = path, toolkit
        self._weights: dict[str, Any] = {}
        self._taken: set[str] = set()
        self._reasons: list[str] = []
        self._faults: dict[str, list[str]] = {}

    def __contains__(self, name: str) -> bool:
        return name in self._weights

    def add_weights(self, weights: object) -> None:
        if isinstance(weights, dict):  # DataParallel puts "module." before each name
            self._weights |= {str(key).removeprefix("module."): it for key, it in weights.items()}

    def refuse(self, reason: str) -> None:
        self._reasons.append(reason)

    def refuse_any(self, checks: Mapping[str, object]) -> None:
        self._reasons += [reason for reason, failed in checks.items() if failed]

    def size(self, name: str, axis: int) -> int:
        """Returns a matrix's size on one axis, or 1 if `take` will report the matrix as faulty."""
        weight = self._weights.get(name)
        return max(1, weight.size(axis)) if isinstance(weight, Tensor) and weight.dim() == 2 else 1

    def take(self, name: str, *shape: int) -> Tensor:
        """Zeros stand in for a faulty weight, so that reading can continue to find all other faults."""
        weight = self._weights.get(name)
        self._taken.add(name)
        if not isinstance(weight, Tensor) or not weight.is_floating_point():
            self._fault("weights are missing", name)
        elif weight.shape != shape:
            self._fault("weights have the wrong shape", f"{name} is {[*weight.shape]} and not {[*shape]}")
        elif not weight.isfinite().all():
            self._fault("weights hold NaN or infinity", name)
        else:
            return weight.detach().float()
        return torch.zeros(()).expand(shape)

    def forget_weights(self) -> None:
        """Stops reporting weights, which is pointless for a model of an entirely different kind."""
        self._taken, self._faults = set(self._weights), {}

    def check(self) -> None:
        for name in self._weights:
            if name not in self._taken:
                self._fault("weights are left over", name)
        if self._reasons or self._faults:
            raise self.refusal()

    def refusal(self) -> CheckpointError:
        faults = [f"{fault} ({_some(names)})" for fault, names in self._faults.items()]
        reasons = "; ".join(dict.fromkeys(self._reasons + faults))
        return CheckpointError(f"cannot import {self.path} as a model of {self.toolkit}: {reasons}")

    def _fault(self, fault: str, name: str) -> None:
        self._faults.setdefault(fault, []).append(name)


def _some(names: list[str]) -> str:
    more = len(names) - _MAX_NAMED
    return ", ".join(names[:_MAX_NAMED]) + (f" and {more} more" if more > 0 else "")
