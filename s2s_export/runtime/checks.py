"""Options that this model cannot follow, or that contradict each other, refused before any work."""

from s2s_export.errors import OptionError
from s2s_export.runtime.backend import Model
from s2s_export.runtime.options import DecodeOptions
from s2s_export.text.terms import terms_of
from s2s_export.text.tokenizers import UNKNOWN


def check_options(model: Model, options: DecodeOptions) -> None:
    if options.needs_attention and model.spec.architecture["attention"] == "none":
        raise OptionError("this model has no attention, which attention, alignments and glossary need")
    if options.prefix:
        ids = model.target.encode([options.prefix])[0]
        if model.spec.target.reverse:
            raise OptionError("this model writes from the end, so it cannot take a prefix")
        if UNKNOWN in ids:
            unknown = model.target.typed_tokens(options.prefix)[ids.index(UNKNOWN)]
            raise OptionError(f"prefix holds {unknown!r}, which this model cannot write")
        if len(ids) >= options.max_length > 0:
            raise OptionError(f"prefix has {len(ids)} tokens, so max_length must be above that")
    if options.banned_words:
        banned = terms_of(tuple(options.banned_words), model.target.config.matching_rules)
        for text in (options.prefix, *dict(options.glossary).values()):
            if banned.occur_in(text):
                raise OptionError(f"{text!r} is asked for, but holds one of banned_words")


def check_streaming(model: Model, options: DecodeOptions) -> None:
    if options.beam_size > 1 or options.n_best > 1 or options.glossary or model.spec.target.reverse:
        raise OptionError(
            "tokens can be streamed only at beam_size 1, with no glossary, and if written in reading order"
        )
