"""The main project's metadata, with onnxruntime in place of onnxruntime-gpu. No extra can do that."""

import tomllib
from pathlib import Path
from typing import Any

from hatchling.metadata.plugin.interface import MetadataHookInterface


class SlimMetadata(MetadataHookInterface):
    def update(self, metadata: dict[str, Any]) -> None:
        project = tomllib.loads((Path(self.root).parent / "pyproject.toml").read_text("utf-8"))["project"]
        metadata |= {field: project[field] for field in metadata["dynamic"]}
        metadata["dependencies"] = [
            requirement.partition(";")[0] if requirement.startswith("onnxruntime") else requirement
            for requirement in project["dependencies"]
            if not requirement.startswith("onnxruntime-gpu")
        ]
        del metadata["optional-dependencies"]["cuda"]
