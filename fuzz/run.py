"""Fuzz one reader with atheris: python fuzz/run.py TARGET CORPUS [libFuzzer's options]"""

import os
import sys

import atheris

with atheris.instrument_imports(include=["onelane"]):
    from targets import SEEDS, TARGETS

    from onelane.errors import OnelaneError

program, name, corpus, *options = sys.argv


def attempt(data):
    try:
        TARGETS[name](data)
    except OnelaneError:
        pass


os.makedirs(corpus, exist_ok=True)
defaults = [f"-dict={SEEDS}/words.dict", f"-artifact_prefix={corpus}/", "-max_len=2048", "-timeout=10"]
atheris.Setup([program, corpus, str(SEEDS / name), *defaults, "-print_final_stats=1", *options], attempt)
atheris.Fuzz()
