#!/usr/bin/env python3
"""Time Still's built-ins beside the same jobs in Go.

A cell is Stillpoint's nanoseconds for one operation and, in brackets, that time over Go's, so lower is better.
Growth is the time at the last size over that at a tenth of it, and then Go's. Needs `stillpoint` and `go` on PATH.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import geometric_mean

HERE = Path(__file__).parent
LINE_BYTES = 4_000_000  # as in both programs

# What each group's size counts, and the sizes.
GROUPS = {
    "numbers": ("digits", (2, 6, 17)),
    "strings": ("bytes, per call", (8, 80, 800, 100_000, 1_000_000)),
    "arrays": ("elements, per element", (8, 1000, 100_000, 1_000_000)),
    "maps": ("entries, per key", (4, 1000, 50_000, 500_000)),
    "lines": ("bytes, per line", (8, 80, 800)),
    "files": ("bytes, per call", (100, 1_000_000, 10_000_000)),
    "errors": ("frames, per error", (1, 10, 100)),
    "threads": ("at once, per thread", (1, 10, 100)),
    "process": ("call", (1,)),
}

Figures = dict[str, tuple[float, str]]  # for each case, nanoseconds and a checksum


def measure(program: list[str], group: str, size: int, folder: Path, only: list[str]) -> Figures:
    """Run one program, with files for its standard input and output."""
    (folder / "in").write_text(("x" * (size - 1) + "\n") * (LINE_BYTES // size) if group == "lines" else "")
    command = [*program, group, str(size), str(folder), *only]
    with (folder / "in").open() as stdin, (folder / "out").open("w") as stdout:
        done = subprocess.run(command, stdin=stdin, stdout=stdout, stderr=subprocess.PIPE, timeout=120, check=False)
    if done.returncode != 0:
        sys.exit(f"{' '.join(command)}: exit status {done.returncode}\n{done.stderr.decode()}")
    rows = (line.split("\t") for line in done.stderr.decode().splitlines())
    return {name: (float(ns), checksum) for name, ns, checksum in rows}


def print_group(group: str, runs: list[tuple[Figures, Figures]]) -> list[float]:
    """Print a group's table, and return its ratios."""
    unit, sizes = GROUPS[group]
    grows = len(sizes) > 1 and sizes[-1] == 10 * sizes[-2]
    print(f"{f'{group}: {unit}':30}" + "".join(f"{size:>20,}" for size in sizes) + ("  growth    Go" if grows else ""))
    ratios = []
    for name in runs[0][0]:
        row = f"{name:30}"
        for size, (still, go) in zip(sizes, runs, strict=True):
            if still[name][1] != go[name][1]:
                sys.exit(f"{name} at size {size}: Still's checksum is {still[name][1]} and Go's is {go[name][1]}")
            ns = still[name][0]
            ratios.append(ns / go[name][0])
            row += f"{ns:,.{2 if ns < 10 else 0}f} ({ratios[-1]:.2f})".rjust(20)
        if grows:
            row += "".join(f"{runs[-1][side][name][0] / runs[-2][side][name][0]:7.1f}" for side in (0, 1))
        print(row)
    print(flush=True)
    return ratios


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="*", metavar="GROUP", help=f"of {', '.join(GROUPS)} (default: all)")
    parser.add_argument("--only", action="append", default=[], metavar="TEXT", help="cases whose name contains this")
    parser.add_argument("--stillpoint", default="stillpoint", metavar="PATH", help="the command to time")
    options = parser.parse_args()
    if unknown := set(options.groups) - set(GROUPS):
        parser.error(f"there is no group {min(unknown)}")
    ratios = []
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        still = [options.stillpoint, "run", "--tier", "jit", str(HERE / "main.still")]
        go = [str(folder / "twin")]
        subprocess.run(["go", "build", "-o", *go, HERE / "main.go"], check=True)
        for group in options.groups or GROUPS:
            runs = []
            for size in GROUPS[group][1]:
                figures = measure(still, group, size, folder, options.only)
                if not figures:
                    break
                runs.append((figures, measure(go, group, size, folder, options.only)))
            if runs:
                ratios += print_group(group, runs)
    if not ratios:
        sys.exit("no case matches")
    slower = sum(ratio > 1 for ratio in ratios)
    print(f"{len(ratios)} timings, {slower} slower than Go; geometric mean ratio {geometric_mean(ratios):.2f}")


if __name__ == "__main__":
    main()
