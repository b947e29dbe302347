"""The one search. Greedy decoding is a beam of 1."""

from collections.abc import Iterator, Sequence

import numpy as np

from s2s_export.runtime.backend import Backend, Candidates, Decoding, Ids, Trail
from s2s_export.runtime.batching import pad
from s2s_export.runtime.beam import advance, hold_stopped, holding_pattern, is_live
from s2s_export.runtime.hypotheses import Ending, History, Hypothesis
from s2s_export.runtime.options import DecodeOptions
from s2s_export.text.tokenizers import END, START


def search(
    backend: Backend, sources: Sequence[Sequence[int]], caps: Sequence[int], options: DecodeOptions
) -> list[list[Hypothesis]]:
    """The n best hypotheses of each source, best first. Truncated ones rank below all finished ones."""
    decoding = backend.encode(*pad(sources), options)
    trail = decoding.search_alone(options.beam_size, caps[0]) if len(sources) == 1 else None
    if trail is None:
        [*_, (steps, origins, endings)] = _run_steps(decoding, caps, options)
        history = History.join(steps, origins)
    else:
        history, endings = _read_trail(trail, options)
    best = [sorted(ends, reverse=True)[: options.n_best] for ends in endings]
    hypotheses = history.trace([end for ends in best for end in ends])
    return [[next(hypotheses) for _ in ends] for ends in best]


def search_greedily(
    backend: Backend, source: Sequence[int], cap: int, options: DecodeOptions
) -> Iterator[Hypothesis]:
    """The one hypothesis of a beam of 1, after each step."""
    for steps, origins, _ in _run_steps(backend.encode(*pad([source]), options), [cap], options):
        history = History.join(steps, origins)
        if is_live(total := history.candidates.log_probs.sum().item()):
            length = len(steps)
            yield from history.trace([Ending(False, options.score(total, length), length, length - 1)])


def _run_steps(
    decoding: Decoding, caps: Sequence[int], options: DecodeOptions
) -> Iterator[tuple[list[Candidates], list[Ids], list[list[Ending]]]]:
    """Yields all steps so far, the origins of their rows, and each line's endings."""
    lines = list(range(len(caps)))
    rows = parents = np.arange(len(caps))[:, None]
    tokens = np.full(rows.shape, START)
    scores = np.zeros(rows.shape, np.float32)
    hold = holding_pattern(options.beam_size)
    endings: list[list[Ending]] = [[] for _ in caps]
    steps, origins, earlier_candidates = [], [rows], 0
    lowest_cap, wide = min(caps), options.beam_size > 1

    while True:
        steps.append(candidates := decoding.step(tokens, parents, options.beam_size))
        choices, tokens, scores = advance(np, scores, *candidates[:2], rows, hold, options.beam_size)

        yield steps, origins, endings  # the endings of this step are added on the way to the next

        length, stops = len(steps), tokens == END
        if length >= lowest_cap:
            stops |= np.array([[caps[line] <= length] for line in lines])
        ended = stops.ravel().nonzero()[0].tolist()  # places, which at a beam of 1 are lines
        for place in ended:
            if is_live(total := scores.item(place)):
                row, rank = divmod(place, stops.shape[1])
                found, choice = endings[lines[row]], earlier_candidates + choices.item(place)
                found.append(_ending(tokens.item(place), total, choice, length, options))
                if wide and _settles(rank, len(found), options):
                    stops[row] = True
        if wide and ended:
            scores = hold_stopped(np, scores, stops)
            ended = np.flatnonzero(~is_live(scores).any(axis=1)).tolist()
        if len(ended) == len(lines):
            return
        if ended:
            size, holes, movers = _fill_holes(len(lines), ended)
            decoding.shrink(size, holes, movers)
            kept, rows = np.arange(size), rows[:size]
            for hole, mover in zip(holes, movers, strict=True):
                kept[hole], lines[hole] = mover, lines[mover]
            del lines[size:]
            choices, tokens, scores = choices.take(kept, 0), tokens.take(kept, 0), scores.take(kept, 0)
        parents = choices
        if wide:  # places that are not live share one parent, which spares a backend work
            parents = choices // candidates.tokens.shape[2]
            parents[~is_live(scores)] = parents[0, 0]
        origins.append(choices + earlier_candidates)
        earlier_candidates += candidates.tokens.size


def _read_trail(trail: Trail, options: DecodeOptions) -> tuple[History, list[list[Ending]]]:
    beam, step_candidates = options.beam_size, trail.candidates.tokens[0].size
    choices = [
        choice + place // beam * step_candidates
        for place, choice in enumerate(trail.choices.ravel().tolist())
    ]
    places = enumerate(zip(trail.tokens.ravel().tolist(), trail.sums.ravel().tolist(), choices, strict=True))
    last_step = len(choices) - beam  # whatever is still live there has met the cap
    endings, end = [], len(choices)
    for place, (token, total, choice) in places:
        if (token == END or place >= last_step) and place < end and is_live(total):
            step, rank = divmod(place, beam)
            endings.append(_ending(token, total, choice, step + 1, options))
            if _settles(rank, len(endings), options):
                end = (step + 1) * beam
    return History(trail.candidates, [0] * beam + choices), [endings]


def _settles(rank: int, endings: int, options: DecodeOptions) -> bool:
    """Whether this ending stops its line. Finished places come first: at this rank, no live one is ahead."""
    return bool(options.stop_early) and options.n_best <= endings == rank + 1


def _ending(token: int, total: float, choice: int, length: int, options: DecodeOptions) -> Ending:
    return Ending(token == END, options.score(total, length), length, choice)


def _fill_holes(lines: int, ended: list[int]) -> tuple[int, list[int], list[int]]:
    """How many lines go on, the ended ones' places among those, and the last lines, which take them."""
    size = lines - len(ended)
    return size, [row for row in ended if row < size], sorted({*range(size, lines)}.difference(ended))
