"""A picture of a translation's attention."""

import warnings
from pathlib import Path
from typing import Any

from s2s_export.errors import InputError, OptionError, needs_extra
from s2s_export.files import staged_file
from s2s_export.runtime.translation import Translation

with needs_extra("eval"):
    from matplotlib import font_manager
    from matplotlib.figure import Figure

_INCHES_PER_TOKEN, _MAX_INCHES = 0.35, 40
_FORMATS = ("png", "svg", "pdf")


def draw_attention(translation: Translation, path: Path) -> str:
    """Returns the characters that no installed font could draw."""
    source, target = translation.source_tokens, translation.tokens
    if not (source and translation.attention):
        raise InputError("there is nothing to draw: the text or its translation is empty")
    if (format_ := path.suffix[1:].lower()) not in _FORMATS:
        raise OptionError(f"{path}: the name must end with .png, .svg or .pdf")
    families, missing = _fonts_for(set("".join(source + target)))
    width, height = (min(_MAX_INCHES, 2 + _INCHES_PER_TOKEN * len(tokens)) for tokens in (source, target))
    figure = Figure(figsize=(width + 1, height), layout="constrained")
    axes = figure.subplots()
    figure.colorbar(axes.imshow(translation.attention, vmin=0, vmax=1, cmap="Blues"), shrink=0.7)
    style: dict[str, Any] = {"fontfamily": families, "parse_math": False}  # a dollar sign is text
    axes.set_xticks(range(len(source)), source, rotation=60, ha="right", rotation_mode="anchor", **style)
    axes.set_yticks(range(len(target)), target, **style)
    with staged_file(path) as stream, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # the caller is told once
        figure.savefig(stream, format=format_, dpi=150)
    return "".join(sorted(missing))


def _fonts_for(characters: set[str]) -> tuple[list[str], set[str]]:
    """Matplotlib falls back only through the families that it is given, and its own has no Chinese."""
    families = []
    installed = sorted(font_manager.findSystemFonts(), key=lambda path: ("Regular" not in path, path))
    for path in [font_manager.findfont("DejaVu Sans"), *installed]:
        try:
            font = font_manager.get_font(path)
        except OSError, RuntimeError:  # a font that FreeType cannot scale, such as colour emoji
            continue
        charmap = font.get_charmap()
        if covered := {character for character in characters if ord(character) in charmap}:
            font_manager.fontManager.addfont(path)
            families.append(font.family_name)
            characters = characters - covered
        if not characters:
            break
    return families, characters
