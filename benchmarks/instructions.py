"""Instruction files

The whole command, on real skills and rule files, repeated as often as needed. Each is a skill of its own.
"""

import itertools
import os
from pathlib import Path

from benchmarks import common
from benchmarks.common import COMMAND, medians, process
from facevalue._app.instructions import changed_files
from facevalue._store.lock import read_lock

from support import json_lines


def project(name, texts, count, copies=1):
    """`count` skills, each of which is `copies` real files long. Gives their size in MB."""
    endless, size = itertools.cycle(texts), 0
    for number in range(count):
        path = Path(name, f"skill-{number}", "SKILL.md")
        path.parent.mkdir(parents=True)
        size += path.write_bytes("\n\n".join(itertools.islice(endless, copies)).encode())
    return size / 1e6


def run():
    texts = [row["text"] for row in json_lines(common.corpus_path("instructions.jsonl"))]
    os.mkdir("instructions")
    os.chdir("instructions")
    shapes = {"one": (1, 1), "250": (250, 1), "1000": (1000, 1), "long": (20, 50)}
    sizes = [project(name, texts, *shape) for name, shape in shapes.items()]
    start, *seconds = medians(
        *(process(COMMAND, "scan", "--instructions", name) for name in shapes), rounds=3
    )
    rates = [(taken - start) / size for taken, size in zip(seconds, sizes[1:], strict=True)]
    counts = [count for count, _ in shapes.values()]
    common.table(
        ["Files", "MB", "Seconds", "Seconds for each MB, after start-up"],
        [
            [f"{count:,}", f"{size:.1f}", f"{taken:.2f}", f"{rate:.3f}"]
            for count, size, taken, rate in zip(counts[1:], sizes[1:], seconds, rates, strict=True)
        ],
    )
    is_linear = common.require("instruction files in linear time", max(rates) <= 2 * rates[0])
    print(f"\nMore files, or longer ones, cost at most twice as much for each MB: {is_linear}")
    process(COMMAND, "approve", "--yes", "--instructions", "250")()
    [taken] = medians(lambda: changed_files(read_lock("facevalue.lock")), rounds=5)
    print(f"Finding which of 250 pinned skills changed, as `status` does: {taken:.2f} s")
    os.chdir("..")
