"""Draws the gains of the default and burst modes as bars on a logarithmic axis."""

import math
from collections.abc import Mapping

LEFT, TOP, ROW, DECADE = 150, 56, 34, 230
SERIES = [("default", "#2b6cb0"), ("burst", "#dd8a1f")]
TICKS = [0.5, 1, 2, 5, 10, 20, 50, 100, 200]


def place(gain: float) -> float:
    return LEFT + DECADE * math.log10(min(max(gain, TICKS[0]), TICKS[-1]) / TICKS[0])


def text(x: float, y: float, words: str, anchor: str = "start") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}">{words}</text>'


def bar(x: float, y: float, width: float, colour: str) -> str:
    return (
        f'<rect x="{x:.0f}" y="{y:.0f}" width="{max(width, 1):.0f}" height="12" fill="{colour}"/>'
    )


def draw(gains: Mapping[str, tuple[float, float]]) -> str:
    bottom = TOP + ROW * len(gains)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="800" height="{bottom + 30}" '
        'font-family="sans-serif" font-size="12" fill="#222">',
        '<rect width="100%" height="100%" fill="white"/>',
        text(LEFT, 20, "Speed from open to close, relative to the faster native MPI (one node)"),
    ]
    for index, (name, colour) in enumerate(SERIES):
        parts += [bar(LEFT + 90 * index, 30, 12, colour), text(LEFT + 90 * index + 17, 40, name)]
    for tick in TICKS:
        colour = "#222" if tick == 1 else "#ddd"
        parts.append(f'<path d="M{place(tick):.0f} {TOP - 4}V{bottom}" stroke="{colour}"/>')
        parts.append(text(place(tick), bottom + 16, f"{tick}x", "middle"))
    for row, (pattern, pair) in enumerate(gains.items()):
        parts.append(text(LEFT - 8, TOP + ROW * row + 17, pattern, "end"))
        for index, (gain, (_, colour)) in enumerate(zip(pair, SERIES)):
            y = TOP + ROW * row + 13 * index
            start, end = sorted([place(1), place(gain)])
            parts += [bar(start, y, end - start, colour), text(end + 4, y + 10, f"{gain:.1f}")]
    return "\n".join([*parts, "</svg>\n"])
