#!/usr/bin/env python3
"""Time locks and channels beside HotSpot and Go, in nanoseconds for one operation. Each figure is a median."""

import argparse
import subprocess
from collections import defaultdict
from pathlib import Path
from statistics import median

COMMANDS = {
    "stillpoint": ["stillpoint", "run", "main.still"],
    # Otherwise it merges the locks of neighbouring trips.
    "jdk": ["java", "-XX:-EliminateLocks", "Main.java"],
    "go": ["go", "run", "main.go"],
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=5, metavar="K", help="runs for each median (default 5)")
    times: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for _ in range(parser.parse_args().runs):
        for name, command in COMMANDS.items():
            for line in subprocess.check_output(command, cwd=Path(__file__).parent, text=True).splitlines():
                scenario, nanoseconds = line.split(": ")
                times[scenario][name].append(float(nanoseconds))

    print(" " * 26 + "".join(f"{name:>14}" for name in [*COMMANDS, "over the best"]))
    for scenario, row in times.items():
        ours, *peers = medians = [median(row[name]) for name in COMMANDS]
        print(f"{scenario:<26}" + "".join(f"{time:>14.1f}" for time in medians) + f"{ours / min(peers):>14.2f}")


if __name__ == "__main__":
    main()
