"""Marian behind a pipe. It runs on Python 3.12, the last that pymarian has a build for."""

import json
import sys
from functools import cache

import pymarian

engine = cache(pymarian.Translator)

for line in sys.stdin:
    request = json.loads(line)
    print(json.dumps(engine(request["flags"]).translate(request["lines"])), flush=True)
