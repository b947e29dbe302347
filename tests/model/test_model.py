import numpy as np
import pytest
import torch

from family import name, pairwise_models
from s2s_export import DecodeOptions
from s2s_export.model.config import ModelConfig
from s2s_export.model.graphs import graph_modules
from s2s_export.model.layers import Dropout
from s2s_export.model.seq2seq import Seq2Seq
from s2s_export.runtime.backends.protocol import TokenCounts, pad
from s2s_export.runtime.backends.pytorch import TorchBackend
from s2s_export.runtime.search.beam_search import search
from s2s_export.text.tokenizers import PAD, START
from s2s_training.examples import Batch
from s2s_training.objective import Objective, VocabularySample
from s2s_training.output_layer import output_logits
from samples import TINY_SIZES

SOURCES = [[4, 5], [6, 7, 8, 9, 10, 11, 4], [12]]
TARGETS = [[5, 6, 7, 3], [8, 3], [4, 9, 9, 5, 3]]

family = pytest.mark.parametrize("keys", pairwise_models(), ids=name)


def build(keys):
    torch.manual_seed(0)
    return Seq2Seq(ModelConfig(**keys), 13, 11).eval()


def batch(sources, targets):
    return Batch(*map(torch.from_numpy, (*pad(sources), pad(targets)[0])))


@family
@torch.no_grad()
def test_padding_never_reaches_a_result(keys):
    model = build(keys)
    together = model.forced_log_probs(*batch(SOURCES, TARGETS))
    for row, source, target in zip(together, SOURCES, TARGETS, strict=True):
        alone = model.forced_log_probs(*batch([source], [target]))[0]
        torch.testing.assert_close(row[: len(target)], alone)


@family
@torch.no_grad()
def test_stepwise_decoding_scores_as_the_training_pass_does(keys):
    model = build(keys)
    results = search(
        TorchBackend(*graph_modules(model, [PAD, START]), TokenCounts(len(model.projection()[1]) - 2, 0)),
        SOURCES,
        [6, 3, 8],
        DecodeOptions(n_best=5),
    )
    for source, hypotheses in zip(SOURCES, results, strict=True):
        for hypothesis in hypotheses:
            forced = model.forced_log_probs(*batch([source], [hypothesis.ids]))[0]
            np.testing.assert_allclose(hypothesis.log_probs, forced, atol=1e-5)
            assert not {PAD, START} & set(hypothesis.ids)


@family
def test_every_parameter_learns(keys):
    model = build(keys).train()
    Objective(model)(batch(SOURCES, TARGETS), [True, False, True, False, True]).backward()
    assert [key for key, parameter in model.named_parameters() if not parameter.grad.any()] == []


@torch.no_grad()
def test_the_bridge_pairs_each_layer_with_its_own_directions():
    keys = {"cell": "gru", "bridge": "copy", "encoder_layers": 2, "decoder_layers": 2, "decoder_size": 20}
    encoder = build(TINY_SIZES | keys).encoder
    stacked = torch.nn.GRU(12, 10, num_layers=2, bidirectional=True)
    layers = enumerate(layer.rnn.state_dict() for layer in encoder.layers)
    stacked.load_state_dict({k.replace("_l0", f"_l{i}"): v for i, layer in layers for k, v in layer.items()})
    source = torch.tensor([[4, 5, 6]])
    final = stacked(encoder.embedding(source.T))[1]
    state, _ = encoder(source, torch.tensor([3]))
    for layer in range(2):
        torch.testing.assert_close(state[layer][0], torch.cat([final[2 * layer], final[2 * layer + 1]], 1))


@torch.no_grad()
def test_attend_first_queries_with_the_top_layer():
    model = build(TINY_SIZES | {"order": "attend_first", "encoder_layers": 2, "decoder_layers": 2})
    state, memory = model.encoder(torch.tensor([[4, 5, 6]]), torch.tensor([3]))
    _, _, weights = model.decoder(model.decoder.embedding(torch.tensor([[START]])), state, memory)
    top_hidden = state[2]
    torch.testing.assert_close(weights, model.decoder.attention(top_hidden, memory)[1])


@torch.no_grad()
def test_a_stack_of_linears_folds_into_one():
    model = build(TINY_SIZES | {"head": "stack", "order": "attend_first"})
    assert [layer.in_features for layer in model.output.linears] == [24, 48, 96]
    features = torch.randn(3, 24)
    expected = torch.nn.Sequential(*model.output.linears)(features)
    torch.testing.assert_close(torch.nn.functional.linear(features, *model.projection()), expected)


@torch.no_grad()
def test_without_teacher_forcing_the_decoder_reads_its_own_best_tokens():
    model = build(TINY_SIZES | {"order": "attend_first"})
    source, lengths, target = example = batch(SOURCES[:1], TARGETS[:1])
    own = target.clone()
    for time in range(4):
        log_probs = torch.nn.functional.linear(model(source, lengths, own), *model.projection()).log_softmax(
            -1
        )
        own[0, time] = log_probs[0, time].argmax()
    expected = -log_probs.gather(2, target[..., None]).sum()
    torch.testing.assert_close(Objective(model)(example, [False] * 4), expected)


@torch.no_grad()
def test_a_sampled_softmax_stands_in_for_the_whole_one():
    torch.manual_seed(0)
    objective = Objective(Seq2Seq(ModelConfig(**TINY_SIZES), 13, 2000).eval())
    example, rng = batch(SOURCES, TARGETS), np.random.default_rng(0)
    sample = VocabularySample.draw(example.target.numpy(), 2000, 400, rng, torch.device("cpu"))
    assert len(sample.ids) == 400 + len(example.target.unique())
    assert objective(example, [True], sample).item() == pytest.approx(
        objective(example, [True]).item(), rel=2e-3
    )


def test_dropout_drops_its_share_and_keeps_the_mean():
    torch.manual_seed(0)
    dropped = Dropout(0.25)(torch.ones(333, 301))
    assert (dropped == 0).float().mean().item() == pytest.approx(0.25, abs=0.01)
    assert dropped.mean().item() == pytest.approx(1, abs=0.01)


def head_gradients(logits_of):
    rng = torch.Generator().manual_seed(0)
    inputs = [torch.randn(shape, generator=rng).requires_grad_() for shape in [(20, 4), (300, 4), (300,)]]
    loss = torch.nn.functional.cross_entropy(logits_of(*inputs), torch.arange(20))
    return loss.item(), torch.cat([part.flatten() for part in torch.autograd.grad(loss, inputs)])


def test_known_logits_give_the_gradient_of_computed_ones():
    linear = torch.nn.functional.linear
    reused = head_gradients(lambda *inputs: output_logits(*inputs, linear(*inputs).detach(), thin=False))
    torch.testing.assert_close(reused, head_gradients(linear))


def test_a_thinned_gradient_has_the_exact_loss_and_is_right_on_average():
    torch.manual_seed(0)
    loss, exact = head_gradients(torch.nn.functional.linear)
    draws = [head_gradients(lambda *inputs: output_logits(*inputs, None, thin=True)) for _ in range(400)]
    assert {found for found, _ in draws} == {loss}
    errors = torch.stack([gradient - exact for _, gradient in draws])
    assert 0 < errors.mean(0).norm() < errors[0].norm() / 10
