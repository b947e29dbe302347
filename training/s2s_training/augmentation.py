"""Rewrites training pairs so that the model learns what the runtime will give it.

That is placeholders, single clauses, several clauses, lone and doubled words, and guessed letter case.
"""

import random
import re
from collections.abc import Callable

from s2s_export.runtime.backends.protocol import Model
from s2s_export.text.casing import as_first_word, truecased
from s2s_export.text.clauses import CONJUNCTIONS
from s2s_export.text.languages import UNSPACED
from s2s_export.text.pairs import Pair
from s2s_export.text.spans import PLACEHOLDER, PLACEHOLDERS
from s2s_training.word_links import Dictionary, Link, Word

_STOPS = ".!?。！？।؟"
_END = re.compile(f" ?[{_STOPS}]*$")
_COMMA = re.compile("[,，;；]")
_UNSPACED = re.compile(f"[{UNSPACED}]")
_NEW = "\ufdd2"  # a noncharacter, which stands for a placeholder until all are numbered
_COMMON_SHARE = 0.01

type Edit = tuple[int, int, str]
"""The text from a start to an end is replaced."""


class Augmenter:
    def __init__(self, model: Model, pairs: list[Pair]) -> None:
        """The pairs have been masked."""
        assert model.spec.text and model.words
        self._model, self._config, self._words, self._pairs = model, model.spec.text, model.words, pairs
        self._dictionary = Dictionary(pairs, model.source, model.target)
        shares = self._dictionary.shares
        self._conjunctions = sorted(it for it in CONJUNCTIONS if shares.get(it, 0) > _COMMON_SHARE / 2)
        self._weights: dict[Callable[[Pair, random.Random], Pair], float] = {self._with_spans: 10}
        if self._config.longest:  # the pairs are prose
            self._weights |= {self._clause: 4, self._joined: 3, self._lone_word: 1, self._doubled_word: 0.7}
            self._weights |= {self._recased: 3} if self._config.capitalizes_sources else {}

    def rewritten(self, pair: Pair, rng: random.Random) -> Pair:
        """Returns the pair itself if the rewrite that was drawn does not suit it."""
        [rewrite] = rng.choices([*self._weights], [*self._weights.values()])
        new = rewrite(pair, rng)
        return self._with_spans(new, rng) if rewrite != self._with_spans and rng.random() < 0.2 else new

    def _with_spans(self, pair: Pair, rng: random.Random) -> Pair:
        """Puts placeholders in place of linked words, beside them, or at an end of the sentence."""
        words = self._dictionary.words(pair)
        shares = [self._dictionary.shares.get(it.key, 0) for it in words[0]]
        # Names and numbers stand where content words do, so the commonest words are seldom chosen.
        links = sorted(
            self._dictionary.links(*words),
            key=lambda it: rng.expovariate(min(1, _COMMON_SHARE / shares[it.source])),
        )
        free = [it for it in PLACEHOLDERS if it not in pair[0]]
        rng.shuffle(free)
        edits: tuple[list[Edit], list[Edit]] = [], []

        def add(form: str, spans: list[tuple[int, int]]) -> None:
            overlaps = (
                a <= end and start <= b
                for (start, end), it in zip(spans, edits, strict=True)
                for a, b, _ in it
            )
            if len(free) >= form.count(_NEW) and not any(overlaps):
                form = re.sub(_NEW, lambda _: free.pop(), form)
                for (start, end), text, side in zip(spans, pair, edits, strict=True):
                    side.append((start, end, _spaced(form, text).format(text[start:end])))

        for link in links[: rng.choice([1, 1, 1, 1, 2, 2, 3, 4, 6])]:
            form = rng.choices([_NEW, f"{{}} {_NEW}", f"{_NEW} {{}}", f"{_NEW}{{}}{_NEW}"], [13, 4, 2, 1])[0]
            add(form, self._phrase(words, link, rng.choice([0, 1, 2]) if form == _NEW else 0))
        if rng.random() < 0.15 or not links:
            ends = [_END.search(text).start() for text in pair]  # type: ignore[union-attr]
            if rng.random() < 0.6:
                add(rng.choice([" ", " ", ": ", ", "]) + _NEW, [(it, it) for it in ends])
            else:
                add(_NEW + rng.choice([" ", ": "]), [(0, 0), (0, 0)])
        source, target = map(_edited, pair, edits, strict=True)
        return _padded(source, self._model.source.as_word), _padded(target, self._model.target.as_word)

    def _phrase(self, words: tuple[list[Word], list[Word]], link: Link, more: int) -> list[tuple[int, int]]:
        """Returns where the linked words stand, with up to `more` words before them that are linked too."""
        source, target = link
        while more and min(source, target) > 0:
            if self._dictionary.translations.get(words[0][source - 1].key) != words[1][target - 1].key:
                break
            source, target, more = source - 1, target - 1, more - 1
        return [
            (it[first].start, it[last].end)
            for it, first, last in zip(words, (source, target), link, strict=True)
        ]

    def _clause(self, pair: Pair, rng: random.Random) -> Pair:
        """Cuts both sides at their only comma, or before a linked conjunction, if no link crosses the cut."""
        words = self._dictionary.words(pair)
        links = [(words[0][one], words[1][other]) for one, other in self._dictionary.links(*words)]
        cuts = [(one.start, other.start) for one, other in links if one.key in CONJUNCTIONS]
        commas = [[it.end() for it in _COMMA.finditer(text)] for text in pair]
        cuts += [(commas[0][0], commas[1][0])] if len(commas[0]) == len(commas[1]) == 1 else []
        cuts = [
            cut
            for cut in cuts
            if min(cut) > 0 and abs(cut[0] / len(pair[0]) - cut[1] / len(pair[1])) < 0.15
            if all((one.start < cut[0]) == (other.start < cut[1]) for one, other in links)
        ]
        if not cuts or PLACEHOLDER.search(pair[0]):
            return self._after_a_conjunction(pair, rng) if rng.random() < 0.4 else pair
        takes_the_start, cut = rng.random() < 0.5, rng.choice(cuts)
        return self._as_sentences(
            [text[:at] if takes_the_start else text[at:] for text, at in zip(pair, cut, strict=True)]
        )

    def _after_a_conjunction(self, pair: Pair, rng: random.Random) -> Pair:
        if not self._conjunctions or pair[0].lower().startswith(tuple(self._conjunctions)):
            return pair
        word = rng.choices(self._conjunctions, [self._dictionary.shares[it] for it in self._conjunctions])[0]
        first = word, self._dictionary.translations[word]
        return self._as_sentences(
            [
                _spaced("{} {}", text).format(it, known.uncapitalized(text))
                for it, text, known in zip(first, pair, self._words, strict=True)
            ]
        )

    def _joined(self, pair: Pair, rng: random.Random) -> Pair:
        """Appends other pairs as further clauses, for as long as the runtime would not cut the result."""
        for _ in range(rng.choice([1, 1, 2, 3])):
            other = rng.choice(self._pairs)
            if has_conjunction := rng.random() < 0.6:
                other = self._after_a_conjunction(other, rng)
            if len(pair[0]) + len(other[0]) > 1.1 * self._config.longest or PLACEHOLDER.search(other[0]):
                continue
            form = "{} {}" if has_conjunction and rng.random() < 0.4 else "{}, {}"
            source, target = (
                _spaced(form, text).format(_END.sub("", text), known.uncapitalized(more))
                for text, more, known in zip(pair, other, self._words, strict=True)
            )
            pair = source, target
        return pair

    def _lone_word(self, pair: Pair, rng: random.Random) -> Pair:
        words = self._dictionary.words(pair)
        if not (links := self._dictionary.links(*words)):
            return pair
        link = min(rng.choices(links, k=2), key=lambda it: self._dictionary.shares[words[0][it.source].key])
        spans = self._phrase(words, link, rng.choice([0, 0, 2]))
        return self._as_sentences([text[start:end] for text, (start, end) in zip(pair, spans, strict=True)])

    def _doubled_word(self, pair: Pair, rng: random.Random) -> Pair:
        pair = self._lone_word(pair, rng) if rng.random() < 0.25 else pair
        words = self._dictionary.words(pair)
        if not (links := self._dictionary.links(*words)):
            return pair
        source, target = (
            _edited(text, [(end, end, _spaced(" ", text) + known.uncapitalized(text[start:end]))])
            for text, (start, end), known in zip(
                pair, self._phrase(words, rng.choice(links), 0), self._words, strict=True
            )
        )
        return source, target

    def _recased(self, pair: Pair, _: random.Random) -> Pair:
        """The runtime guesses the case of some words wrongly, and the model should cope with that."""
        return truecased(pair[0], self._words.source), pair[1]

    def _as_sentences(self, texts: list[str]) -> Pair:
        """Does to a clause what the runtime does."""
        source, target = (
            as_first_word(it.strip(" ,，;；"), known) for it, known in zip(texts, self._words, strict=True)
        )
        if self._config.stops and not source.endswith(tuple(_STOPS)):
            return source + self._config.stops[0], _END.sub("", target) + self._config.target_stops[0]
        return source, target


def _spaced(form: str, like: str) -> str:
    """Returns the form as a script without spaces would have it, if the text is in such a script."""
    if _UNSPACED.search(like):
        return form.replace(", ", "，").replace(": ", "：").replace(" ", "")
    return form


def _edited(text: str, edits: list[Edit]) -> str:
    for start, end, new in sorted(edits, reverse=True):
        text = text[:start] + new + text[end:]
    return text


def _padded(text: str, as_word: Callable[[str], str]) -> str:
    return PLACEHOLDER.sub(lambda it: as_word(it[0]), text)
