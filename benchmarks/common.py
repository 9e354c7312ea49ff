"""Inputs, timing and tables."""

import gc
import itertools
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

# As it was before the benchmarks took a scratch home. Only installers get it, since it has their settings.
OUTER_ENVIRONMENT = dict(os.environ)

corpus = SHARED / "corpus"
missed = []


class Skipped(Exception):
    """Something cannot be measured here. The message says why."""


def corpus_path(relative):
    if not (corpus / relative).exists():
        raise Skipped(f"there is no corpus at {corpus}. See benchmarks/README.md.")
    return corpus / relative


def rows_in(folder):
    return [row for path in sorted(corpus_path(folder).glob("*.jsonl")) for row in json_lines(path)]


def real_tools():
    return [tool for row in rows_in("listings") for tool in row["result"]["tools"]]


def sample_of_tools(count):
    """The same thousand real tools every time, repeated if more are wanted. Names are made unique."""
    thousand = random.Random(0).sample(real_tools(), 1000)
    tools = itertools.islice(itertools.cycle(thousand), count)
    return [tool | {"name": f"{tool['name']}_{number}"} for number, tool in enumerate(tools)]


def real_skills():
    return [row["text"] for row in json_lines(corpus_path("instructions.jsonl"))]


def write_skills(folder, count, files_in_each=1):
    """Write skills made of the corpus's instruction files, and give their size in MB.

    Each ends with its own number. Otherwise a program that remembers texts would check only a few hundred.
    """
    texts = itertools.cycle(real_skills())
    size = 0
    for number in range(count):
        path = Path(folder, f"skill-{number}", "SKILL.md")
        path.parent.mkdir(parents=True)
        text = "\n\n".join([*itertools.islice(texts, files_in_each), f"This is skill {number}.\n"])
        size += path.write_bytes(text.encode())
    return size / 1e6


def launch(*argv, codes=(0,), stdin=b"", **options):
    """Run a program to its end, and give its output."""
    done = subprocess.run(argv, input=stdin, capture_output=True, **options)
    is_sound = done.returncode in codes and b"Traceback" not in done.stderr
    assert is_sound, (argv, done.returncode, done.stdout[-2000:], done.stderr[-2000:])
    return done.stdout


def install(*argv):
    """Run an installer. A machine that lacks it, or cannot reach its registry, skips the measure."""
    try:
        subprocess.run(argv, check=True, capture_output=True, text=True, env=OUTER_ENVIRONMENT)
    except OSError as error:
        raise Skipped(f"{argv[0]} could not be run: {error.strerror}.") from None
    except subprocess.CalledProcessError as error:
        raise Skipped(f"{Path(argv[0]).name} failed: {' '.join(error.stderr.split())[-200:]}") from None


def medians(*functions, rounds, before=None):
    """Seconds for each function. They take turns, so that a busy moment slows them all alike.

    `before` is called at the start of each round, and is not timed.
    """
    times = [[] for _ in functions]
    for _ in range(rounds):
        if before is not None:
            before()
        for function, taken in zip(functions, times, strict=True):
            gc.collect()
            start = time.perf_counter()
            result = function()
            taken.append(time.perf_counter() - start)
            # Freed here, or the next function would be charged for freeing this one's result.
            del result
    return [statistics.median(taken) for taken in times]


def require(name, holds):
    """Record whether a limit is met, and give the word for a table."""
    if holds:
        return "yes"
    missed.append(name)
    return "NO"


def if_missed(name, holds):
    """As `require`, but gives a mark to put after a figure."""
    return "" if require(name, holds) == "yes" else " **missed**"


RATIO_HEADER = ["Measure", "Ours", "Baseline", "Ratio", "Limit", "Met"]


def ratio_row(name, ours, baseline, *, limit, unit="ms"):
    """A row under `RATIO_HEADER`. Times are given in seconds."""
    scale = {"ms": 1e3, "µs": 1e6}.get(unit, 1)
    amounts = [f"{amount * scale:,.1f} {unit}" for amount in (ours, baseline)]
    ratio = ours / baseline
    if limit is None:
        return [name, *amounts, f"{ratio:.2f}", "", ""]
    return [name, *amounts, f"{ratio:.2f}", limit, require(name, ratio <= limit)]


def table(header, rows):
    """Each row is printed as soon as it is measured."""
    for row in itertools.chain([header, ["---"] * len(header)], rows):
        print(f"| {' | '.join(map(str, row))} |", flush=True)
