"""The phases of a start, as stacked bars."""

import math
import statistics
from xml.sax.saxutils import escape

from bench import arms, start

_WHOLE = "Not split into phases"
# Okabe and Ito's palette, which colour-blind readers can tell apart.
_COLOURS = dict(zip(arms.PHASES, ("#000000", "#E69F00", "#56B4E9", "#009E73", "#0072B2"), strict=True))
_COLOURS[_WHOLE] = "#AAAAAA"
_WIDTH, _LEFT, _RIGHT, _ROW = 760, 210, 60, 22


def _text(x: float, y: float, words: str, more: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" {more}>{escape(words)}</text>'


def _box(x: float, y: float, width: float, height: float, colour: str) -> str:
    return f'<rect x="{x:.1f}" y="{y:.0f}" width="{width:.1f}" height="{height:.0f}" fill="{colour}"/>'


def svg(runs: list[start.Run]) -> str:
    bars = {
        (count, arm): start.phases(group) or {_WHOLE: statistics.median(run["seconds"] for run in group)}
        for (_, count, arm), group in start.grouped(runs).items()
    }
    scale = (_WIDTH - _LEFT - _RIGHT) / math.ceil(max(sum(parts.values()) for parts in bars.values()))
    title = "Median seconds from submit to the first finished collective, with no DNS cache"
    shapes, y, size = [_text(10, 22, title, 'font-weight="bold"')], 30, 0
    for (count, arm), parts in bars.items():
        if count != size:
            shapes.append(_text(10, y + 22, f"{count} pods", 'font-weight="bold"'))
            y, size = y + 30, count
        shapes.append(_text(_LEFT - 8, y + 13, arm, 'text-anchor="end"'))
        x = float(_LEFT)
        for name, seconds in parts.items():
            shapes.append(_box(x, y, seconds * scale, _ROW - 5, _COLOURS[name]))
            x += seconds * scale
        shapes.append(_text(x + 6, y + 13, f"{sum(parts.values()):.1f} s"))
        y += _ROW
    for number, (name, colour) in enumerate(_COLOURS.items()):
        x, top = 10 + number % 3 * 250, y + 16 + number // 3 * 20
        shapes += [_box(x, top, 12, 12, colour), _text(x + 18, top + 11, name)]
    height = y + 62
    head = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{_WIDTH}" height="{height}" '
        f'viewBox="0 0 {_WIDTH} {height}" font-family="sans-serif" font-size="13">'
    )
    return "\n".join(
        [head, f"<title>{title}</title>", _box(0, 0, _WIDTH, height, "white"), *shapes, "</svg>\n"]
    )
