"""A shortlist from a run's lexicon, and a stand-in for all the tokens that it leaves out."""

from pathlib import Path

import numpy as np
import torch

from s2s_export.bundle.manifest import ShortlistSize
from s2s_export.export.pairs import calibration_pairs, forced_batches
from s2s_export.model.run import Run
from s2s_export.model.seq2seq import Seq2Seq
from s2s_export.model.weights import load_tensors
from s2s_export.runtime.backend import Floats
from s2s_export.runtime.shortlist import Shortlist
from s2s_export.text.tokenizers import END, PAD

_SIZES = [
    ShortlistSize(common=384, per_token=12),  # lines share a common column, at a quarter of the cost
    ShortlistSize(common=128, per_token=40),
    ShortlistSize(common=256, per_token=80),
]
_VOCABULARY_OVER_COMMON = 8  # a smaller vocabulary is as quick to score whole
_MOST_FITTED_LINES = 500
_RIDGE = 0.05


def useful_sizes(lexicon: Path) -> list[ShortlistSize]:
    """The fastest first. A lexicon that was rebuilt from a bundle has counts only for its common tokens."""
    counts = load_tensors(lexicon)["counts"]
    most = min(len(counts) // _VOCABULARY_OVER_COMMON, int(counts.count_nonzero()))
    return [size for size in _SIZES if size.common <= most]


def build_shortlist(lexicon: Path, size: ShortlistSize, banned_ids: list[int]) -> Shortlist:
    tables = {name: tensor.numpy() for name, tensor in load_tensors(lexicon).items()}
    by_frequency = np.argsort(-tables["counts"], kind="stable")
    common = np.append(END, by_frequency[~np.isin(by_frequency, [END, *banned_ids])])[: size.common]
    likely = np.where(np.isin(tables["likely"], [*common, *banned_ids]), PAD, tables["likely"])
    filler_last = np.argsort(likely == PAD, axis=1, kind="stable")
    return Shortlist(common, np.take_along_axis(likely, filler_last, axis=1)[:, : size.per_token])


@torch.no_grad()
def fit_rest(run: Run, model: Seq2Seq, shortlist: Shortlist) -> tuple[Floats, float]:
    """Weight [features] and bias of one logit that predicts the log-sum of all that are left out.

    Without it their probability would go to the listed tokens, and most where the model is least sure.
    """
    all_features, all_rests, projection = [], [], model.projection()
    for source, lengths, target in forced_batches(run, calibration_pairs(run)[:_MOST_FITTED_LINES]):
        features = model(source, lengths, target)  # [batch, time, features]
        listed = torch.from_numpy(shortlist.for_lines(source.numpy()))[:, None].expand(-1, target.size(1), -1)
        rests = torch.nn.functional.linear(features, *projection).scatter(2, listed, -torch.inf).logsumexp(2)
        all_features.append(features[target != PAD])
        all_rests.append(rests[target != PAD])

    features, rests = torch.cat(all_features).double(), torch.cat(all_rests).double()
    centred = features - features.mean(0)
    # The ridge leans a small sample's fit towards a constant.
    ridge = (_RIDGE * centred.var(0).sum() + 1e-6) * torch.eye(centred.size(1))
    weight = torch.linalg.solve(centred.T @ centred + ridge, centred.T @ rests)
    return weight.float().numpy(), float(rests.mean() - features.mean(0) @ weight)
