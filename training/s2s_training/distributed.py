"""Training in several processes under torchrun. Without torchrun, each method is the plain case."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import distributed, nn

from s2s_export.runtime.backends.pytorch import torch_device


@dataclass(frozen=True)
class Processes:
    device: torch.device
    rank: int = 0
    size: int = 1

    @property
    def leads(self) -> bool:
        """Only the leader validates and writes."""
        return self.rank == 0

    def wrap(self, module: nn.Module) -> nn.Module:
        return nn.parallel.DistributedDataParallel(module) if self.size > 1 else module

    def total(self, values: list[float]) -> list[float]:
        if self.size == 1:
            return values
        tensor = torch.tensor(values, dtype=torch.float64, device=self.device)
        distributed.all_reduce(tensor)
        return tensor.tolist()

    def from_leader(self, value: Any) -> Any:
        box = [value]
        if self.size > 1:
            distributed.broadcast_object_list(box)
        return box[0]

    @contextmanager
    def shared(self, folder: Path) -> Iterator[Path]:
        """Yields the leader's folder or a copy of it, so that the machines need no common disk."""
        sends = self.leads and self.size > 1
        files = {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()} if sends else {}
        files = self.from_leader(files)
        if self.leads:
            yield folder
            return
        with tempfile.TemporaryDirectory() as copy:
            for name in list(files):
                Path(copy, name).write_bytes(files.pop(name))
            yield Path(copy)


@contextmanager
def join_processes(device_name: str) -> Iterator[Processes]:
    device = torch_device(device_name)
    if int(os.environ.get("WORLD_SIZE", 1)) == 1:
        yield Processes(device)
        return
    if device.type == "cuda":
        device = torch_device(f"cuda:{os.environ['LOCAL_RANK']}")
        torch.cuda.set_device(device)
    distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
    try:
        yield Processes(device, distributed.get_rank(), distributed.get_world_size())
    finally:
        distributed.destroy_process_group()
