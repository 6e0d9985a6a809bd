"""Draws times as an SVG dot plot. The scale is logarithmic, where a bar's length would mean nothing."""

import math
from html import escape

WIDTH, LEFT, RIGHT, TOP, ROW = 760, 170, 40, 72, 22
COLOURS = ("#d9480f", "#1098ad", "#6741d9")
# Each series has a shape too, for readers who cannot tell the colours apart.
SHAPES = ('<circle r="5.5"/>', '<rect x="-4.5" y="-4.5" width="9" height="9"/>', '<path d="M0-6 6 5H-6z"/>')


def _time(microseconds: float) -> str:
    scale, unit = (1000, "ms") if microseconds >= 1000 else (1, "µs")
    return f"{float(f'{microseconds / scale:.2g}'):g} {unit}"


def _text(x: float, y: float, text: str, attributes: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y + 4}" {attributes}>{escape(text)}</text>'


def _mark(series: int, x: float, y: float) -> str:
    return f'<g transform="translate({x:.1f} {y})" fill="{COLOURS[series]}">{SHAPES[series]}</g>'


def dots(title: str, series: dict[str, dict[str, float]]) -> str:
    """`series` maps up to three names to microseconds by row label. Each row's least time is written out."""
    labels = list(dict.fromkeys(label for times in series.values() for label in times))
    powers = [math.log10(time) for times in series.values() for time in times.values()]
    low, high = math.floor(min(powers) - 0.4), math.ceil(max(powers))
    bottom = TOP + ROW * len(labels)

    def x(time: float) -> float:
        return LEFT + (math.log10(time) - low) / (high - low) * (WIDTH - LEFT - RIGHT)

    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{bottom + 32}"',
        ' font-family="system-ui, sans-serif" font-size="12" fill="#212529">',
        f"<title>{escape(title)}</title>",
        '<rect width="100%" height="100%" rx="6" fill="white"/>',
        _text(16, 22, title, 'font-size="15" font-weight="600"'),
    ]
    for index, name in enumerate(series):
        parts += [_mark(index, LEFT + 110 * index, 50), _text(LEFT + 110 * index + 12, 50, name)]
    for row, label in enumerate(labels):
        if row % 2 == 0:
            parts.append(f'<rect x="8" y="{TOP + ROW * row}" width="{WIDTH - 16}" height="{ROW}" fill="#f4f5f7"/>')
        parts.append(_text(LEFT - 14, TOP + ROW * (row + 0.5), label, 'text-anchor="end"'))
    for tick in (10.0**power for power in range(low, high + 1)):
        parts.append(f'<path d="M{x(tick):.1f} {TOP}V{bottom}" stroke="#ced4da"/>')
        parts.append(_text(x(tick), bottom + 14, _time(tick), 'text-anchor="middle"'))
    for row, label in enumerate(labels):
        y = TOP + ROW * (row + 0.5)
        found = [(times[label], index) for index, times in enumerate(series.values()) if label in times]
        parts += [_mark(index, x(time), y) for time, index in found]
        least, index = min(found)
        parts.append(_text(x(least) - 10, y, _time(least), f'text-anchor="end" fill="{COLOURS[index]}"'))
    return "\n".join([*parts, "</svg>\n"])
