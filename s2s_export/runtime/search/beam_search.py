"""Beam search. Greedy decoding is a beam of 1."""

from collections.abc import Iterator, Sequence

import numpy as np

from s2s_export.runtime.backends.protocol import (
    Backend,
    Decoding,
    Floats,
    Ids,
    SearchSteps,
    pad,
    shrink_lines,
)
from s2s_export.runtime.options import DecodeOptions
from s2s_export.runtime.search.beam import advance, find_stops, hold_stopped, holding_pattern, is_live
from s2s_export.runtime.search.hypotheses import Ending, History, Hypothesis
from s2s_export.text.tokenizers import END, START


def search(
    backend: Backend, sources: Sequence[Sequence[int]], caps: Sequence[int], options: DecodeOptions
) -> list[list[Hypothesis]]:
    """Returns each source's n best hypotheses, best first. Truncated ones rank below all finished ones."""
    decoding = backend.encode(*pad(sources), options)
    if len(sources) == 1 and (steps := decoding.search_in_graph(caps[0])):
        history = _replay(steps, options)
    else:
        *_, history = _run_steps(decoding, caps, options)
    best = [sorted(endings, reverse=True)[: options.n_best] for endings in history.endings]
    hypotheses = history.trace([ending for endings in best for ending in endings])
    return [[next(hypotheses) for _ in endings] for endings in best]


def search_greedily(
    backend: Backend, source: Sequence[int], cap: int, options: DecodeOptions
) -> Iterator[Hypothesis]:
    """Yields the hypothesis so far after each step."""
    total = np.float32(0)
    for length, history in enumerate(_run_steps(backend.encode(*pad([source]), options), [cap], options), 1):
        total += history.steps[-1].log_probs.item()
        if is_live(total):
            yield from history.trace([Ending(False, options.score(float(total), length), length, length - 1)])


def _run_steps(decoding: Decoding, caps: Sequence[int], options: DecodeOptions) -> Iterator[History]:
    """Yields the growing history after each step. A line leaves the batch when its search ends."""
    lines, lowest_cap, earlier_candidates = list(range(len(caps))), min(caps), 0
    rows = parents = np.arange(len(caps))[:, None]
    tokens, scores = np.full(rows.shape, START), np.zeros(rows.shape, np.float32)
    hold, history = holding_pattern(options.beam_size), History([], [rows], [[] for _ in caps])

    for length in range(1, max(caps) + 1):
        history.steps.append(candidates := decoding.step(tokens, parents, options.beam_size))
        choices, tokens, scores = advance(np, scores, *candidates[:2], rows, hold)
        yield history

        at_cap = np.array([[caps[line] <= length] for line in lines]) if length >= lowest_cap else None
        stops, origins = find_stops(np, tokens, scores, at_cap, options), choices + earlier_candidates
        if stopped := stops.ravel().nonzero()[0].tolist():
            for place in stopped:
                if ending := _ending(place, tokens, scores, origins, length, options):
                    history.endings[lines[place // stops.shape[1]]].append(ending)
            scores, going = hold_stopped(np, scores, stops)
            if ended := (~going).ravel().nonzero()[0].tolist():
                if len(ended) == len(lines):
                    return
                size, holes, movers = _fill_holes(len(lines), ended)
                decoding.shrink(size, holes, movers)
                lines, rows = shrink_lines(lines, size, holes, movers), rows[:size]
                kept = shrink_lines(np.arange(len(going)), size, holes, movers)
                choices, tokens, scores = choices.take(kept, 0), tokens.take(kept, 0), scores.take(kept, 0)
                origins = origins.take(kept, 0)
        parents = choices
        if options.beam_size > 1:  # places that are not live share one parent, which saves the backend work
            parents = choices // candidates.tokens.shape[2]
            parents[~is_live(scores)] = parents[0, 0]
        history.origins.append(origins)
        earlier_candidates += candidates.tokens.size


def _replay(steps: SearchSteps, options: DecodeOptions) -> History:
    """Finds the endings in a search graph's results. Its steps take the place of the batch axis."""
    tokens, sums, numbers = steps.tokens[:, 0], steps.sums[:, 0], np.arange(len(steps.tokens))[:, None]
    origins = steps.choices[:, 0] + numbers * steps.candidates.tokens[0].size
    stops = find_stops(np, tokens, sums, numbers == len(numbers) - 1, options)
    if options.stop_early:  # the graph has run on to the end of the beam
        stops = stops[: hold_stopped(np, sums, stops)[1].argmin() + 1]
    endings = (
        _ending(place, tokens, sums, origins, place // stops.shape[1] + 1, options)
        for place in stops.ravel().nonzero()[0].tolist()
    )
    return History([steps.candidates], [origins[0], origins], [[it for it in endings if it]])


def _ending(
    place: int, tokens: Ids, sums: Floats, choices: Ids, length: int, options: DecodeOptions
) -> Ending | None:
    """Returns None if the place was already finished or empty."""
    if not is_live(total := sums.item(place)):
        return None
    return Ending(tokens.item(place) == END, options.score(total, length), length, choices.item(place))


def _fill_holes(lines: int, ended: list[int]) -> tuple[int, list[int], list[int]]:
    """Returns the arguments of `Decoding.shrink`: the last lines take the places of those that ended."""
    size = lines - len(ended)
    return size, [row for row in ended if row < size], sorted({*range(size, lines)}.difference(ended))
