import numpy as np
import pytest
import sacrebleu
from sacrebleu.significance import PairedTest

from s2s_export.evaluation.metrics import METRICS, Scorer
from s2s_export.evaluation.significance import paired_test
from s2s_export.text.tokenizers import TokenizerConfig
from samples import caption_pairs


def test_chinese_is_scored_by_character():
    scorer = Scorer(["我喜欢这只狗。"], [["我 喜欢 这 只 猫 。"]], TokenizerConfig())
    assert "tok:zh" in scorer.bleu_signature()
    assert scorer.figure("token_error") == pytest.approx(100 / 7)


@pytest.mark.parametrize(
    ("line", "wrong", "name"),
    [
        ("私は毎朝公園で犬と散歩します。", "私は毎朝公園で猫と散歩します。", "ja-mecab"),
        ("ฉันพาสุนัขไปเดินเล่นทุกเช้า", "ฉันพาแมวไปเดินเล่นทุกเช้า", "char"),
        ("ខ្ញុំស្រឡាញ់ឆ្កែរបស់ខ្ញុំ", "ខ្ញុំស្រឡាញ់ឆ្មារបស់ខ្ញុំ", "char"),
        ("나는 개를 좋아합니다.", "나는 개를 좋아합니다!", "ko-mecab"),
    ],
)
def test_each_script_has_its_bleu_tokenizer(line, wrong, name):
    scorer = Scorer([line], [[line]], TokenizerConfig())
    assert (scorer.figure("bleu"), f"tok:{name}" in scorer.bleu_signature()) == (pytest.approx(100), True)
    assert 40 < Scorer([wrong], [[line]], TokenizerConfig()).figure("bleu") < 99


TARGETS = [target for _, target in caption_pairs(60)]


def noisy(rate, seed):
    rng = np.random.default_rng(seed)
    return [" ".join("other" if rng.random() < rate else word for word in it.split()) for it in TARGETS]


def scorer_of(outputs, targets=TARGETS):
    return Scorer(outputs, [[target] for target in targets], TokenizerConfig())


def test_figures_are_sacrebleu_s_for_the_corpus_and_for_each_line():
    scorer = scorer_of(outputs := noisy(0.2, 0))
    assert scorer.figure("bleu") == pytest.approx(sacrebleu.corpus_bleu(outputs, [TARGETS]).score)
    assert scorer.figure("chrf") == pytest.approx(sacrebleu.corpus_chrf(outputs, [TARGETS]).score)
    for line, (output, target) in enumerate(zip(outputs, TARGETS, strict=True)):
        figures = scorer.line_figures(line)
        assert figures["bleu"] == pytest.approx(sacrebleu.sentence_bleu(output, [target]).score)
        assert figures["chrf"] == pytest.approx(sacrebleu.sentence_chrf(output, [target]).score)
        assert figures["sequence_error"] == (0 if output == target else 100)


@pytest.mark.parametrize("metric", METRICS)
def test_a_resample_s_figure_is_that_of_its_lines(metric):
    outputs, counts = noisy(0.2, 0), np.random.default_rng(0).multinomial(60, [1 / 60] * 60)
    repeated = scorer_of(np.repeat(outputs, counts), np.repeat(TARGETS, counts))
    assert scorer_of(outputs).figure(metric, counts) == pytest.approx(repeated.figure(metric))


@pytest.mark.parametrize("metric", METRICS)
def test_the_paired_test_tells_a_real_difference_from_none(metric):
    good, bad = scorer_of(noisy(0.05, 0)), scorer_of(noisy(0.4, 1))
    same, real = paired_test(good, good, metric), paired_test(good, bad, metric)
    assert (same.difference, same.interval, same.p_value) == (0, (0, 0), 1)
    assert real.p_value < 0.001
    assert real.interval[0] < real.difference < real.interval[1]
    assert real.baseline + real.difference == pytest.approx(good.figure(metric))


@pytest.mark.parametrize("seed", range(3))
def test_the_p_value_is_that_of_sacrebleu_s_own_randomization_test(seed):
    first, second = noisy(0.2, seed), noisy(0.23, seed + 10)
    systems, metrics = [("first", first), ("second", second)], {"BLEU": sacrebleu.BLEU()}
    _, results = PairedTest(systems, metrics, [TARGETS], test_type="ar", n_samples=2000)()
    found = paired_test(scorer_of(second), scorer_of(first), "bleu")
    assert found.p_value == pytest.approx(results["BLEU"][1].p_value, abs=0.05)
