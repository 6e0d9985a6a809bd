#!/usr/bin/env python3
"""Time-to-safepoint (TTSP) of Stillpoint, HotSpot and Go, by each one's own clock, in microseconds.

    cargo build --release && scripts/with-peers benches/ttsp/run.py --svg docs/ttsp.svg

Uses the stillpoint, java, javac (17 or later) and go (1.22 or later) on PATH.
Stillpoint's total is the whole request as the script sees it; the peers' ends at their release.
HotSpot's figures include the requester's back-off sleeps, so they depend on the timer slack.
Go's figures are lower edges of histogram buckets: the true times are up to 25% higher.
"""

import argparse
import atexit
import dataclasses
import functools
import itertools
import json
import math
import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Collection
from pathlib import Path

import chart

HERE = Path(__file__).resolve().parent
SCENARIOS = ("spin", "counted", "calls", "alloc", "copy", "bigalloc", "sleepers")
COLLECTORS = {
    "jdk-serial": "-XX:+UseSerialGC",
    "jdk-parallel": "-XX:+UseParallelGC",
    "jdk-g1": "-XX:+UseG1GC",
    "jdk-zgc": "-XX:+UseZGC",
}
POLLS = {"stillpoint": [], "stillpoint-flag": ["--poll", "flag"]}
PEERS = (*POLLS, *COLLECTORS, "go")
SAMPLES = 1000
SECONDS = 5.0  # Sampling ends after this long, however few samples there are.
GRACE_SECONDS = 60.0  # For start-up, warm-up and the last stop; then the run is killed.
BUILD_SECONDS = 300.0
SAFEPOINT = re.compile(r'"ForceSafepoint".* Reaching safepoint: (\d+) ns.* Total: (\d+) ns')
# Variables that would tune a peer without the command line showing it.
TUNING = ("JAVA_TOOL_OPTIONS", "JDK_JAVA_OPTIONS", "_JAVA_OPTIONS", "GODEBUG", "GOGC", "GOMEMLIMIT")

Stops = tuple[int, list[int], list[int]]  # Count, then TTSPs and total pauses in nanoseconds.


class PeerError(RuntimeError):
    """A peer is missing, did not build, failed or ran out of time."""


@dataclasses.dataclass(frozen=True)
class Row:
    peer: str
    scenario: str
    threads: int
    samples: int
    ttsp_p50_us: float
    ttsp_p99_us: float
    ttsp_max_us: float
    total_p50_us: float
    total_p99_us: float


@functools.cache
def _folder() -> Path:
    folder = tempfile.mkdtemp(prefix="ttsp-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return Path(folder)


def _run(command: list[str], timeout: float) -> str:
    env = {name: value for name, value in os.environ.items() if name not in TUNING}
    env.update(GOTOOLCHAIN="local", CGO_ENABLED="0")
    try:
        done = subprocess.run(
            command,
            cwd=_folder(),
            env=env,
            timeout=timeout,
            capture_output=True,
            text=True,
            check=False,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise PeerError(str(error)) from error
    if done.returncode != 0:
        detail = (done.stderr or done.stdout)[-2000:].strip()
        raise PeerError(f"{command[0]} exited with {done.returncode}: {detail}")
    return done.stdout


@functools.cache
def _java_classes() -> Path:
    classes = _folder() / "classes"
    sources = [str(HERE / "Ttsp.java"), str(HERE / "WhiteBox.java")]
    _run(["javac", "--release", "17", "-d", str(classes), *sources], BUILD_SECONDS)
    return classes


@functools.cache
def _go_binary() -> Path:
    binary = _folder() / "ttsp"
    _run(["go", "build", "-o", str(binary), str(HERE / "ttsp.go")], BUILD_SECONDS)
    return binary


def _heap_options(scenario: str, threads: int) -> list[str]:
    """A growing heap would make these scenarios measure the kernel's first-touch page faults."""
    if scenario not in ("alloc", "bigalloc"):
        return []
    megabytes = max(2048, 256 * threads if scenario == "bigalloc" else 0)
    return [f"-Xms{megabytes}m", f"-Xmx{megabytes}m", "-XX:+AlwaysPreTouch"]


def _java_stops(gc_options: list[str], args: list[str], timeout: float) -> Stops:
    # The log goes to a file: a pipe would wake this process at every stop.
    options = [
        *gc_options,
        "-Xbatch",
        "-XX:+UnlockDiagnosticVMOptions",
        "-XX:+WhiteBoxAPI",
        f"-Xbootclasspath/a:{_java_classes()}",
        "-Xlog:safepoint:file=safepoint.log:none:filecount=0",
    ]
    log = _folder() / "safepoint.log"
    log.unlink(missing_ok=True)
    output = _run(["java", *options, "Ttsp", *args], timeout)
    if not (reported := re.search(r"^samples (\d+)$", output, re.MULTILINE)):
        raise PeerError("java did not report its samples")
    count = int(reported[1])
    stops = SAFEPOINT.findall(log.read_text())[-count:]
    return count, [int(ttsp) for ttsp, _ in stops], [int(total) for _, total in stops]


def _printed_stops(command: list[str], timeout: float) -> Stops:
    output = json.loads(_run(command, timeout))
    return output["samples"], output["ttsp"], output["total"]


def _percentile_us(nanoseconds: list[int], percent: int) -> float:
    """By nearest rank, so p99 is the maximum when there are under 100 samples."""
    return sorted(nanoseconds)[math.ceil(len(nanoseconds) * percent / 100) - 1] / 1000


def measure(peer: str, scenario: str, threads: int, samples: int, seconds: float = SECONDS) -> Row:
    """Runs one peer for `samples` stops or `seconds`, whichever ends first."""
    if peer not in PEERS or scenario not in SCENARIOS:
        raise ValueError(f"unknown peer or scenario: {peer}, {scenario}")
    if threads < 1 or samples < 1 or not 0 < seconds < math.inf:
        raise ValueError("threads, samples and seconds must be positive")
    args = [scenario, str(threads), str(samples), str(seconds)]
    timeout = seconds + GRACE_SECONDS
    if peer in POLLS:
        command = ["stillpoint", "run", *POLLS[peer], str(HERE / "ttsp.still")]
        count, ttsp, total = _printed_stops([*command, *args], timeout)
    elif peer == "go":
        count, ttsp, total = _printed_stops([str(_go_binary()), *args], timeout)
    else:
        gc_options = [COLLECTORS[peer], *_heap_options(scenario, threads)]
        count, ttsp, total = _java_stops(gc_options, args, timeout)
    if not len(ttsp) == len(total) == count:
        raise PeerError(f"asked for {count} stops, but {len(ttsp)} were recorded")
    times = [_percentile_us(ttsp, percent) for percent in (50, 99, 100)]
    times += [_percentile_us(total, percent) for percent in (50, 99)]
    return Row(peer, scenario, threads, count, *times)


def _line(peer: str, scenario: str, *numbers: object) -> str:
    cells = (f"{n:13.1f}" if isinstance(n, float) else f"{n!s:>13}" for n in numbers)
    return f"{peer:<17}{scenario:<9}{''.join(cells)}"


def _best(rows: list[Row], peers: Collection[str], field: str) -> dict[tuple[str, int], float]:
    """The least value of `field` among `peers`, for each scenario and thread count."""
    best: dict[tuple[str, int], float] = {}
    for row in rows:
        if row.peer in peers:
            key = (row.scenario, row.threads)
            best[key] = min(best.get(key, math.inf), getattr(row, field))
    return best


def _print_ratios(rows: list[Row]) -> None:
    for peer, field in itertools.product(POLLS, ("ttsp_p50_us", "ttsp_p99_us", "total_p50_us", "total_p99_us")):
        ours, theirs = _best(rows, [peer], field), _best(rows, [*COLLECTORS, "go"], field)
        if ratios := {key: ours[key] / theirs[key] for key in ours if key in theirs}:
            worst, (scenario, threads) = max((ratio, key) for key, ratio in ratios.items())
            mean = statistics.geometric_mean(ratios.values())
            print(f"{peer} {field} / best peer's: geometric mean {mean:.2f}, worst {worst:.2f} ({scenario} {threads})")


def _chart(rows: list[Row]) -> str:
    def label(scenario: str, threads: int) -> str:
        return f"1 busy, {threads:,} asleep" if scenario == "sleepers" else f"{scenario}, {threads} busy"

    series = {"Stillpoint": ["stillpoint"], "Go": ["go"], "HotSpot, best collector": list(COLLECTORS)}
    medians = {name: _best(rows, peers, "ttsp_p50_us") for name, peers in series.items()}
    points = {name: {label(*key): time for key, time in times.items()} for name, times in medians.items()}
    return chart.dots("Median time to safepoint (lower is better)", points)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add = parser.add_argument
    add("--scenario", action="append", choices=SCENARIOS, help="default: all")
    add("--threads", action="append", type=int, help="default: 1, 2, 8 (sleepers: 1000)")
    add("--peer", action="append", choices=PEERS, help="default: all")
    add("--samples", type=int, default=SAMPLES, help="stops per row (default: %(default)s)")
    add("--seconds", type=float, default=SECONDS, help="time per row (default: %(default)s)")
    add("--json", action="store_true", help="print one JSON object per row")
    add("--svg", type=Path, metavar="FILE", help="also draw the medians")
    options = parser.parse_args()

    if not options.json:
        print(_line(*(field.name for field in dataclasses.fields(Row))))
    failed = False
    rows = []
    for scenario in options.scenario or SCENARIOS:
        counts = options.threads or ([1000] if scenario == "sleepers" else [1, 2, 8])
        for threads, peer in itertools.product(counts, options.peer or PEERS):
            try:
                row = measure(peer, scenario, threads, options.samples, options.seconds)
            except ValueError as error:
                parser.error(str(error))
            except PeerError as error:
                print(f"{peer} {scenario} {threads}: {error}", file=sys.stderr)
                failed = True
                continue
            rows.append(row)
            fields = dataclasses.asdict(row)
            print(json.dumps(fields) if options.json else _line(*fields.values()), flush=True)
    if not options.json:
        _print_ratios(rows)
    if options.svg and rows:
        options.svg.write_text(_chart(rows), encoding="utf-8")
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
