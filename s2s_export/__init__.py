"""Translate with an exported attention LSTM or GRU."""

from s2s_export.errors import BundleError, DeviceError, InputError, MissingExtraError, OptionError, S2SError
from s2s_export.runtime.options import DecodeOptions
from s2s_export.runtime.translation import Translation
from s2s_export.runtime.translator import Translator

__all__ = [
    "BundleError",
    "DecodeOptions",
    "DeviceError",
    "InputError",
    "MissingExtraError",
    "OptionError",
    "S2SError",
    "Translation",
    "Translator",
]
