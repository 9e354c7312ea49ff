"""Inputs, timing and tables."""

import gc
import os
import random
import statistics
import subprocess
import sys
import time
from pathlib import Path

from support import SHARED, json_lines

# The installed script, which is what a host runs.
COMMAND = str(Path(sys.executable).with_name("facevalue"))

# As it was before the benchmarks took a scratch home.
OUTER_ENVIRONMENT = dict(os.environ)

corpus = SHARED / "corpus"
missed = []


class NoCorpus(Exception):
    pass


def corpus_path(relative):
    if not (corpus / relative).exists():
        raise NoCorpus
    return corpus / relative


def rows_in(folder):
    return [row for path in sorted(corpus_path(folder).glob("*.jsonl")) for row in json_lines(path)]


def real_tools():
    return [tool for row in rows_in("listings") for tool in row["result"]["tools"]]


def sample_of_tools(count):
    """The same thousand real tools every time, repeated if more are wanted. Names are made unique."""
    thousand = random.Random(0).sample(real_tools(), 1000)
    return [thousand[n % 1000] | {"name": f"{thousand[n % 1000]['name']}_{n}"} for n in range(count)]


def medians(*functions, rounds):
    """Seconds for each. They take turns, so that a busy moment slows them all alike."""
    times = [[] for _ in functions]
    for _ in range(rounds + 1):
        for function, taken in zip(functions, times, strict=True):
            gc.collect()
            start = time.perf_counter()
            tidy_up = function()
            taken.append(time.perf_counter() - start)
            if callable(tidy_up):
                tidy_up()
            # Freed here, or the next function would be charged for freeing this one's result.
            del tidy_up
    return [statistics.median(taken[1:]) for taken in times]


def process(*argv, expect=0):
    def launch():
        done = subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True)
        assert done.returncode == expect, done.stderr

    return launch


def require(name, holds):
    if not holds:
        missed.append(name)
    return "yes" if holds else "NO"


def if_missed(name, holds):
    """A mark to put after a figure."""
    return "" if require(name, holds) == "yes" else " **missed**"


def table(header, rows):
    for row in (header, ["---"] * len(header)):
        print(f"| {' | '.join(row)} |")
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)
