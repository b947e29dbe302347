"""Measures how a model treats text as people type it: spans, names, letter case, long sentences and loops.

Every case is made from the given validation pairs, with spans and names that are generated from `--seed`.
"""

import argparse
import random
import re
import string
from collections import Counter
from itertools import batched, groupby
from pathlib import Path
from xml.etree import ElementTree

from timing import row, table

from s2s_export import Translator
from s2s_export.evaluation.metrics import Scorer
from s2s_export.text.languages import UNSPACED
from s2s_export.text.pairs import PairFiles
from s2s_export.text.tokenizers import TokenizerConfig

GIVEN = """Wojciech Siobhan Thandiwe Oluwaseun Rustam Priyanka Xiomara Bartholomew Ingeborg Mehmet Aoife Kwame
Hiroshi Zsófia Leopold Annegret Giuseppe Svetlana Dmitri Fatima Joaquín Nils Henriette Tobias Sören Amara"""
FAMILY = """Okonkwo Nakamura Przybylski Fitzgerald Rosenberg Hoffmann Papadopoulos Nguyen Villanueva Lindqvist
O'Connell Chatterjee Yıldırım Baumgartner Kowalczyk Abernathy Dubois Haddad Steinmetz Müller-Lüdenscheidt"""
ALPHABETS = [
    "абвгдежзиклмнопрстуф",
    "αβγδεζηθικλμνξπρστ",
    "ابتثجحخدرزسشصطعفقكلمن",
    "가나다라마바사서울한국",
    "कखगचजटतदनपबमयरलवस",
]
LETTERLESS = [
    "---",
    "42",
    ":-)",
    "***",
    "3.14",
    "…",
    "?!",
    "#",
    "1 + 1 = 2",
    "😀",
    "2027-01-05",
    "=====",
    "%",
    "(1)",
]
STOP = re.compile(r"[.。]$")


def span_makers(rng: random.Random) -> dict:
    def word() -> str:
        return "".join(rng.choices(string.ascii_lowercase, k=rng.randint(3, 8)))

    def number(digits: int) -> int:
        return rng.randrange(10 ** (digits - 1), 10**digits)

    return {
        "number": lambda: rng.choice(
            [
                f"{number(4)}",
                f"{number(2)},{number(2)}",
                f"20{number(2)}-0{number(1)}-1{number(1)}",
                f"{number(9)}",
            ]
        ),
        "URL": lambda: rng.choice(
            [
                f"https://{word()}.org/{word()}?id={number(3)}&x={word()}",
                f"www.{word()}.de",
                f"{word()}.com/{word()}",
            ]
        ),
        "e-mail address": lambda: f"{word()}.{word()}@{word()}.net",
        "placeholder": lambda: rng.choice(
            [f"{{{word()}}}", "%s", f"{{{{{word()}}}}}", f"${number(1)}", "%1$d"]
        ),
        "emoji": lambda: rng.choice(["😀", "🐶", "👍🏽", "❤️", "👨‍👩‍👧", "🇩🇪", "☕"]),
        "word in an unseen script": lambda: "".join(rng.choices(rng.choice(ALPHABETS), k=rng.randint(3, 7))),
        "unseen name": lambda: f"{rng.choice(GIVEN.split())} {rng.choice(FAMILY.split())}",
        "unseen given name alone": lambda: rng.choice(GIVEN.split()),
    }


class Cases:
    def __init__(self, translator: Translator, pairs: list, seed: int) -> None:
        self.translator, self.rng = translator, random.Random(seed)
        self.sources, self.targets = map(list, zip(*pairs, strict=True))
        self.clean = self.translate(self.sources)

    def translate(self, lines: list[str]) -> list[str]:
        return [it.text for it in self.translator.translate_batch(lines)]

    def bleu(self, outputs: list[str], targets: list[str] | None = None) -> float:
        references = [[it] for it in targets or self.targets]
        return Scorer(outputs, references, TokenizerConfig(lowercase=True)).figure("bleu")

    def spans(self) -> None:
        """A span replaces a random word or goes between two."""
        for name, make in span_makers(self.rng).items():
            spans, lines = [make() for _ in self.sources], []
            for span, source in zip(spans, self.sources, strict=True):
                words = source.split()
                at = self.rng.randrange(len(words))
                lines.append(" ".join([*words[:at], span, *words[at + (self.rng.random() < 0.5) :]]))
            outputs = self.translate(lines)
            kept = sum(
                output.count(span) == line.count(span)
                for span, line, output in zip(spans, lines, outputs, strict=True)
            )
            row(f"{name}: unchanged and once", f"{kept / len(lines):.1%}")

    def places(self) -> None:
        """A span replaces a word whose translation is known, and should take its place."""
        links, makers = self._links(), list(span_makers(self.rng).values())[:-1]
        if not links:  # as for a target without spaces
            return
        right = tagged = nested = 0
        spans = [self.rng.choice(makers)() for _ in links]
        masked = self.translate(
            [
                self.sources[line].replace(word, span)
                for (line, word, _), span in zip(links, spans, strict=True)
            ]
        )
        marked = self.translate(
            [f"<p>{self.sources[line].replace(word, f'<b>{word}</b>')}</p>" for line, word, _ in links]
        )
        for (line, _, translation), span, output, markup in zip(links, spans, masked, marked, strict=True):
            before, _, after = self.clean[line].partition(translation)
            found = output.partition(span)
            right += _last_word(found[0]) == _last_word(before) or _first_word(found[2]) == _first_word(after)
            tagged += translation in markup.partition("<b>")[2].partition("</b>")[0]
            nested += _tags_of(markup) == ["p", "b"]
        row("a span has a neighbour of the word that it replaced", f"{right / len(links):.1%}")
        row("tags: each once, well nested", f"{nested / len(links):.1%}")
        row("tags enclose the word's translation", f"{tagged / len(links):.1%}")

    def styles(self) -> None:
        row("clean lines: BLEU without case", f"{self.bleu(self.clean):.1f}")
        for name, style in {
            "ALL CAPITALS": str.upper,
            "lowercase": str.lower,
            "Title Case": str.title,
        }.items():
            row(name, f"{self.bleu(self.translate(list(map(style, self.sources)))):.1f}")
        sources, targets, clean = (
            [STOP.sub("", it) for it in side] for side in (self.sources, self.targets, self.clean)
        )
        figures = self.bleu(self.translate(sources), targets), self.bleu(clean, targets)
        row("no final full stop; the clean lines' outputs without theirs", "{:.1f}; {:.1f}".format(*figures))

    def clauses(self, conjunctions: list[str]) -> None:
        lines = [line for line, source in enumerate(self.sources) if STOP.search(source)]
        groups = list(batched(lines, 8, strict=False))[:-1]
        for joints in ([f", {it} " for it in conjunctions], [f" {it} " for it in conjunctions], [", ", ", "]):
            sources, targets = (
                [_as_clauses([side[line] for line in group], joint) for group in groups]
                for side, joint in zip((self.sources, self.targets), joints, strict=True)
            )
            outputs = self.translate(sources)
            ratio = sum(map(len, outputs)) / sum(map(len, targets))
            row(
                f'eight clauses joined by "{joints[0]}": length; BLEU',
                f"{ratio:.2f}; {self.bleu(outputs, targets):.1f}",
            )

    def short_lines(self) -> None:
        same = sum(
            output == line for line, output in zip(LETTERLESS, self.translate(LETTERLESS), strict=True)
        )
        row("lines without letters: unchanged", f"{same} of {len(LETTERLESS)}")
        lone = [self.rng.choice(source.split()).strip(".,?!") for source in self.sources]
        doubled = [
            source.replace(word, f"{word} {word}", 1) for source, word in zip(self.sources, lone, strict=True)
        ]
        lines = [
            *lone,
            *doubled,
            *(f"{word} {word} {other}" for word, other in zip(lone, lone[::-1], strict=True)),
        ]
        loops = sum(
            it.truncated or _longest_run(it.text) > 3 for it in self.translator.translate_batch(lines)
        )
        row("lone and doubled words: loops", f"{loops} of {len(lines):,}")

    def _links(self) -> list[tuple[int, str, str]]:
        """Returns (line, source word, target word) for words that the pairs nearly always have together."""
        words = [
            (set(re.findall(r"\w{3,}", a)), set(re.findall(r"\w{3,}", b)))
            for a, b in zip(self.sources, self.targets, strict=True)
        ]
        sources, targets = (Counter(word for pair in words for word in pair[side]) for side in (0, 1))
        together = Counter((one, other) for ones, others in words for one in ones for other in others)
        sure = {
            one: other
            for (one, other), count in sorted(together.items())
            if count >= 3 and 2 * count >= 0.75 * (sources[one] + targets[other]) and count < len(words) / 10
        }
        links = [
            (line, word, sure[word])
            for line, (ones, _) in enumerate(words)
            for word in sorted(ones & sure.keys())
            if self.sources[line].count(word) == 1 == self.clean[line].count(sure[word])
        ]
        return self.rng.sample(links, min(len(links), len(words)))


def _as_clauses(sentences: list[str], joint: str) -> str:
    """A sentence's first word keeps its capital only if it is a name or "I"."""
    if re.search(f"[{UNSPACED}]", sentences[0]):
        joint = joint.replace(",", "，").replace(" ", "")
    later = [it if re.match(r"(Tom|Mar[iy]|I\b)", it) else it[0].lower() + it[1:] for it in sentences[1:]]
    return joint.join([*(STOP.sub("", it) for it in [sentences[0], *later[:-1]]), later[-1]])


def _first_word(text: str) -> list[str]:
    return re.findall(r"\w+|\S", text)[:1]


def _last_word(text: str) -> list[str]:
    return re.findall(r"\w+|\S", text)[-1:]


def _tags_of(markup: str) -> list[str] | None:
    try:
        return [element.tag for element in ElementTree.fromstring(markup.replace("&", "&amp;")).iter()]
    except ElementTree.ParseError:
        return None


def _longest_run(text: str) -> int:
    return max((len(list(run)) for _, run in groupby(re.findall(r"\w+", text.lower()))), default=0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("files", nargs="+", type=Path, help="a file of pairs, or a source and a target file")
    parser.add_argument("--conjunctions", nargs=2, default=["und", "and"], help='"and" in both languages')
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    cases = Cases(Translator(arguments.model), PairFiles(*arguments.files).read(), arguments.seed)
    table(f"{arguments.model}, {len(cases.sources):,} lines", "input", "result")
    cases.spans()
    cases.places()
    cases.styles()
    cases.clauses(arguments.conjunctions)
    cases.short_lines()


if __name__ == "__main__":
    main()
