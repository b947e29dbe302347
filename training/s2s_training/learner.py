"""A model with its optimizer and its running average: everything that a step changes."""

import copy
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.optim.swa_utils import get_ema_multi_avg_fn

from s2s_export.model.seq2seq import Seq2Seq
from s2s_training.distributed import Processes
from s2s_training.examples import Batch
from s2s_training.objective import Objective, VocabularySample
from s2s_training.recipe import TrainingConfig


class StepInputs(NamedTuple):
    step: int
    batch: Batch
    teacher: Sequence[bool]
    weight: float
    """The summed loss is multiplied by this."""
    rate_factor: float = 1.0
    sample: VocabularySample | None = None


class Learner:
    def __init__(self, model: Seq2Seq, config: TrainingConfig, processes: Processes) -> None:
        self.config = config
        self.model = model.to(processes.device).train()
        self.average = _copy(self.model) if config.average_decay else self.model
        thin = config.thin_gradient and processes.device.type == "cpu"  # a GPU gains nothing by it
        self._objective = processes.wrap(Objective(self.model, config.label_smoothing, thin))
        matrices = [parameter for parameter in self.model.parameters() if parameter.ndim > 1]
        vectors = [parameter for parameter in self.model.parameters() if parameter.ndim == 1]
        groups: list[dict[str, Any]] = [
            {"params": matrices, "weight_decay": config.weight_decay},
            {"params": vectors},
        ]
        self._optimizer = torch.optim.AdamW(groups, betas=config.betas, weight_decay=0, fused=True)
        self._mixed = config.mixed_precision and processes.device.type == "cuda"
        self._scaler = torch.amp.GradScaler(enabled=self._mixed)

    def learn(self, inputs: StepInputs) -> float:
        """Makes one update, and returns the batch's summed loss."""
        for group in self._optimizer.param_groups:
            group["lr"] = self.config.learning_rate * inputs.rate_factor
        with torch.autocast(self.model.device.type, enabled=self._mixed):
            loss: Tensor = self._objective(inputs.batch, inputs.teacher, inputs.sample)
        self._optimizer.zero_grad()
        self._scaler.scale(loss * inputs.weight).backward()
        self._scaler.unscale_(self._optimizer)
        nn.utils.clip_grad_norm_(self.model.parameters(), self.config.clip_norm, foreach=True)
        self._scaler.step(self._optimizer)
        self._scaler.update()
        if self.average is not self.model:
            # A short memory at first, or the random start would linger in a short run.
            blend = get_ema_multi_avg_fn(
                min(self.config.average_decay, (1 + inputs.step) / (10 + inputs.step))
            )
            blend(list(self.average.parameters()), list(self.model.parameters()), inputs.step)
        return loss.item()

    def snapshot(self) -> Seq2Seq:
        """Returns the weights exactly as they would be saved, so that validation scores what is exported."""
        model = _copy(self.average).eval()
        return model.half().float() if self.config.half_weights else model

    def state(self) -> dict[str, Tensor]:
        tensors = {
            f"{name}/{key}": value
            for name, model in self._models()
            for key, value in model.state_dict().items()
        }
        for index, moments in self._optimizer.state_dict()["state"].items():
            tensors |= {f"optimizer/{index}/{key}": value for key, value in moments.items()}
        return tensors

    def restore(self, tensors: dict[str, Tensor]) -> None:
        def under(prefix: str) -> dict[str, Tensor]:
            return {
                key.removeprefix(prefix): value for key, value in tensors.items() if key.startswith(prefix)
            }

        for name, model in self._models():
            model.load_state_dict(under(f"{name}/"))
        moments = {index: under(f"optimizer/{index}/") for index, _ in enumerate(self.model.parameters())}
        self._optimizer.load_state_dict(self._optimizer.state_dict() | {"state": moments})

    def _models(self) -> list[tuple[str, Seq2Seq]]:
        return [("model", self.model)] + ([("average", self.average)] if self.config.average_decay else [])


def _copy(model: Seq2Seq) -> Seq2Seq:
    return copy.deepcopy(model).to(model.device)  # the move packs the copy's weights again for cuDNN
