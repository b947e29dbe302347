"""Translate with an exported attention LSTM or GRU."""

import os

from s2s_export.errors import BundleError, DeviceError, InputError, MissingExtraError, OptionError, S2SError
from s2s_export.runtime.options import DecodeOptions
from s2s_export.runtime.translation import Translation
from s2s_export.runtime.translator import Translator

# ONNX Runtime's official builds send telemetry unless this is set first. Nothing above imports it.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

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
