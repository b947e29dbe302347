"""One recurrent layer, run over a whole sequence or a single step.

A state is a list of parts: [h, c] for an LSTM and [h] for a GRU.
"""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, ClassVar, cast

import torch
from torch import Tensor, nn
from torch.nn.functional import linear
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from s2s_export.model.config import Cell
from s2s_export.runtime.backends.torchscript import is_scripting


class Recurrent(nn.Module):
    if TYPE_CHECKING:  # TorchScript would try to resolve these
        onnx_gate_order: ClassVar[tuple[int, ...]]
        state_parts: ClassVar[int]
        rnn: Any

    def forward(self, inputs: Tensor, lengths: Tensor) -> tuple[Tensor, list[Tensor]]:
        """Runs from zeros over inputs [source, batch, width], each line as far as lengths [batch] says.

        Returns outputs [source, batch, directions * size] and final parts [directions, batch, size].
        """
        if not is_scripting():  # noqa: SIM102  (TorchScript skips only this exact form)
            if torch.onnx.is_in_onnx_export():
                return self._as_onnx_node(inputs, lengths)
        lengths = lengths.cpu()
        if int(lengths.min()) == inputs.size(0):  # no padding, so the faster unpacked kernel will do
            outputs, final = self.rnn(inputs)
            return outputs, _parts(final)
        packed, final = self.rnn(pack_padded_sequence(inputs, lengths, enforce_sorted=False))
        return pad_packed_sequence(packed, total_length=inputs.size(0))[0], _parts(final)

    def run_from(self, inputs: Tensor, state: list[Tensor]) -> Tensor:
        """Maps inputs [batch, time, width] and parts [batch, 1, size] to [batch, time, size] in one call."""
        parts = tuple(part.transpose(0, 1).to(inputs.dtype).contiguous() for part in state)
        outputs: Tensor = self.rnn(inputs.transpose(0, 1), parts if len(parts) > 1 else parts[0])[0]
        return outputs.transpose(0, 1)

    def step(self, input_gates: Tensor, state: list[Tensor]) -> list[Tensor]:
        """Advances by input_gates [batch, beam, gates * size] from parts [batch, beam, size]."""
        # The two biases stay apart: summed ahead, their rounding builds up past 1e-4 on long outputs.
        return self.update(input_gates, linear(state[0], self.rnn.weight_hh_l0, self.rnn.bias_hh_l0), state)

    @staticmethod
    def update(input_gates: Tensor, state_gates: Tensor, state: list[Tensor]) -> list[Tensor]:
        """Applies the cell's equations, which export also traces into the encoder's Scan."""
        raise NotImplementedError

    @classmethod
    def onnx_rows(cls, size: int) -> list[int]:
        """Returns the rows of a PyTorch weight in the order that ONNX expects."""
        return [gate * size + unit for gate in cls.onnx_gate_order for unit in range(size)]

    def input_gates(self, inputs: Tensor) -> Tensor:
        return linear(inputs, self.rnn.weight_ih_l0, self.rnn.bias_ih_l0)

    def _as_onnx_node(self, inputs: Tensor, lengths: Tensor) -> tuple[Tensor, list[Tensor]]:
        """The exporter has no packed sequences, but ONNX's own LSTM and GRU take lengths."""
        size, is_lstm = self.rnn.hidden_size, isinstance(self.rnn, nn.LSTM)
        suffixes = ["_l0", "_l0_reverse"] if self.rnn.bidirectional else ["_l0"]
        rows = torch.tensor(self.onnx_rows(size))

        def stacked(name: str) -> Tensor:
            return torch.stack([getattr(self.rnn, name + it) for it in suffixes]).index_select(1, rows)

        biases = torch.cat([stacked("bias_ih"), stacked("bias_hh")], dim=1)
        source, batch, _ = inputs.shape
        outputs, *final = torch.onnx.ops.symbolic_multi_out(
            "LSTM" if is_lstm else "GRU",
            [inputs, stacked("weight_ih"), stacked("weight_hh"), biases, lengths.to(torch.int32)],
            {"hidden_size": size, "direction": "bidirectional" if self.rnn.bidirectional else "forward"}
            | ({} if is_lstm else {"linear_before_reset": 1}),
            dtypes=[inputs.dtype] * (1 + self.state_parts),
            shapes=[[source, len(suffixes), batch, size]] + [[len(suffixes), batch, size]] * self.state_parts,
        )
        return outputs.transpose(1, 2).flatten(2), final


class Lstm(Recurrent):
    onnx_gate_order, state_parts = (0, 3, 1, 2), 2

    def __init__(self, width: int, size: int, bidirectional: bool) -> None:
        super().__init__()
        self.rnn = nn.LSTM(width, size, bidirectional=bidirectional)

    @staticmethod
    def update(input_gates: Tensor, state_gates: Tensor, state: list[Tensor]) -> list[Tensor]:
        enter, forget, update, output = (input_gates + state_gates).chunk(4, -1)
        cell = forget.sigmoid() * state[1] + enter.sigmoid() * update.tanh()
        return [output.sigmoid() * cell.tanh(), cell]


class Gru(Recurrent):
    onnx_gate_order, state_parts = (1, 0, 2), 1

    def __init__(self, width: int, size: int, bidirectional: bool) -> None:
        super().__init__()
        self.rnn = nn.GRU(width, size, bidirectional=bidirectional)

    @staticmethod
    def update(input_gates: Tensor, state_gates: Tensor, state: list[Tensor]) -> list[Tensor]:
        input_reset, input_keep, input_new = input_gates.chunk(3, -1)
        state_reset, state_keep, state_new = state_gates.chunk(3, -1)
        new = (input_new + (input_reset + state_reset).sigmoid() * state_new).tanh()
        return [new + (input_keep + state_keep).sigmoid() * (state[0] - new)]


def _parts(final: Tensor | tuple[Tensor, Tensor]) -> list[Tensor]:
    if isinstance(final, Tensor):
        return [final]
    return [final[0], final[1]]


def recurrent_layers(cell: Cell, widths: list[int], size: int, bidirectional: bool) -> Iterable[Recurrent]:
    """Builds one layer for each input width."""
    layer = Lstm if cell == "lstm" else Gru
    return cast(Iterable[Recurrent], nn.ModuleList(layer(width, size, bidirectional) for width in widths))
