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
from s2s_export.runtime.torchscript import is_scripting


class Recurrent(nn.Module):
    if TYPE_CHECKING:  # TorchScript would try to resolve these
        onnx_gate_order: ClassVar[tuple[int, ...]]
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
        """inputs [batch, time, width] and parts [batch, 1, size] give [batch, time, size], in one call."""
        parts = tuple(part.transpose(0, 1).to(inputs.dtype).contiguous() for part in state)
        outputs: Tensor = self.rnn(inputs.transpose(0, 1), parts if len(parts) > 1 else parts[0])[0]
        return outputs.transpose(0, 1)

    def step(self, input_gates: Tensor, state: list[Tensor]) -> list[Tensor]:
        """input_gates [batch, beam, gates * size] and parts [batch, beam, size] give the next parts."""
        raise NotImplementedError

    def input_gates(self, inputs: Tensor) -> Tensor:
        return linear(inputs, self.rnn.weight_ih_l0, self.rnn.bias_ih_l0)

    def state_gates(self, hidden: Tensor) -> Tensor:
        return linear(hidden, self.rnn.weight_hh_l0, self.rnn.bias_hh_l0)

    def _as_onnx_node(self, inputs: Tensor, lengths: Tensor) -> tuple[Tensor, list[Tensor]]:
        """The exporter has no packed sequences, but ONNX's own LSTM and GRU take lengths."""
        size, is_lstm = self.rnn.hidden_size, isinstance(self.rnn, nn.LSTM)
        suffixes = ["_l0", "_l0_reverse"][: 1 + self.rnn.bidirectional]
        rows = torch.tensor([gate * size + unit for gate in self.onnx_gate_order for unit in range(size)])

        def stacked(name: str) -> Tensor:
            return torch.stack([getattr(self.rnn, name + suffix) for suffix in suffixes]).index_select(
                1, rows
            )

        biases = torch.cat([stacked("bias_ih"), stacked("bias_hh")], dim=1)
        source, batch, _ = inputs.shape
        outputs, *final = torch.onnx.ops.symbolic_multi_out(
            "LSTM" if is_lstm else "GRU",
            [inputs, stacked("weight_ih"), stacked("weight_hh"), biases, lengths.to(torch.int32)],
            {"hidden_size": size, "direction": "bidirectional" if self.rnn.bidirectional else "forward"}
            | ({} if is_lstm else {"linear_before_reset": 1}),
            dtypes=[inputs.dtype] * (2 + is_lstm),
            shapes=[[source, len(suffixes), batch, size]] + [[len(suffixes), batch, size]] * (1 + is_lstm),
        )
        return outputs.transpose(1, 2).flatten(2), final


class Lstm(Recurrent):
    onnx_gate_order = (0, 3, 1, 2)

    def __init__(self, width: int, size: int, bidirectional: bool) -> None:
        super().__init__()
        self.rnn = nn.LSTM(width, size, bidirectional=bidirectional)

    def step(self, input_gates: Tensor, state: list[Tensor]) -> list[Tensor]:
        hidden, cell = state
        enter, forget, update, output = (input_gates + self.state_gates(hidden)).chunk(4, -1)
        cell = forget.sigmoid() * cell + enter.sigmoid() * update.tanh()
        return [output.sigmoid() * cell.tanh(), cell]


class Gru(Recurrent):
    onnx_gate_order = (1, 0, 2)

    def __init__(self, width: int, size: int, bidirectional: bool) -> None:
        super().__init__()
        self.rnn = nn.GRU(width, size, bidirectional=bidirectional)

    def step(self, input_gates: Tensor, state: list[Tensor]) -> list[Tensor]:
        hidden = state[0]
        input_reset, input_keep, input_new = input_gates.chunk(3, -1)
        state_reset, state_keep, state_new = self.state_gates(hidden).chunk(3, -1)
        new = (input_new + (input_reset + state_reset).sigmoid() * state_new).tanh()
        return [new + (input_keep + state_keep).sigmoid() * (hidden - new)]


def _parts(final: Tensor | tuple[Tensor, Tensor]) -> list[Tensor]:
    if isinstance(final, Tensor):
        return [final]
    return [final[0], final[1]]


def recurrent_layers(cell: Cell, widths: list[int], size: int, bidirectional: bool) -> Iterable[Recurrent]:
    """One layer for each input width."""
    layer = Lstm if cell == "lstm" else Gru
    return cast(Iterable[Recurrent], nn.ModuleList(layer(width, size, bidirectional) for width in widths))
