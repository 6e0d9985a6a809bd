#!/usr/bin/env python3
"""Collection pauses beside HotSpot's, in milliseconds, from each collector's own log."""

import json
import re
import subprocess
from pathlib import Path
from statistics import median

# Each tree is three quarters of a MiB in both.
TREES = {"0.1 GiB": 137, "1 GiB": 1365}

Pauses = list[tuple[bool, float]]  # Whether the program asked for it, and its length.


def log_of(*command: str) -> str:
    return subprocess.check_output(command, cwd=Path(__file__).parent, stderr=subprocess.STDOUT, text=True)


def stillpoint(trees: int) -> Pauses:
    log = log_of("stillpoint", "run", "--log", "gc", "--log-format", "json", "main.still", str(trees))
    return [(event["cause"] == "explicit", event["pause_ns"] / 1e6) for event in map(json.loads, log.splitlines())]


def hotspot(collector: str, trees: int) -> Pauses:
    log = log_of("java", f"-XX:+Use{collector}GC", "-Xlog:gc", "Main.java", str(trees))
    return [("System.gc" in kind, float(time)) for kind, time in re.findall(r"Pause (.*) ([\d.]+)ms", log)]


def main() -> None:
    print(f"{'':<22}{'full':>10}{'later':>10}{'longest':>10}{'count':>10}")
    for size, trees in TREES.items():
        runs = {"Stillpoint": stillpoint(trees)} | {name: hotspot(name, trees) for name in ("Serial", "Parallel", "G1")}
        for name, pauses in runs.items():
            last_full = max(index for index, (is_asked, _) in enumerate(pauses) if is_asked)
            full, later = pauses[last_full][1], [time for _, time in pauses[last_full + 1 :]]
            print(f"{size:<10}{name:<12}{full:>10.0f}{median(later):>10.3f}{max(later):>10.3f}{len(later):>10}")


if __name__ == "__main__":
    main()
