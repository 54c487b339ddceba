"""Draws docs/start.svg from the table of peers in docs/benchmarks.md. Run it after you have changed that table."""

import math
import re
from html import escape
from pathlib import Path

DOCS = Path(__file__).resolve().parents[2] / "docs"
WIDTH, LEFT, TOP, ROW, DECADE = 720, 200, 44, 28, 150


def medians() -> list[tuple[str, float]]:
    section = (DOCS / "benchmarks.md").read_text().split("### Other sandboxes\n")[1].split("\n#")[0]
    rows = re.findall(r"^\| ([^|]+) \| ([\d.]+) ms \|", section, re.MULTILINE)
    return sorted(((name.replace("`", ""), float(ms)) for name, ms in rows), key=lambda row: row[1])


def place_of(ms: float) -> int:
    return LEFT + round(DECADE * math.log10(ms))


def draw(rows: list[tuple[str, float]]) -> str:
    """Dots and not bars: on a logarithmic scale a bar's length means nothing."""
    bottom = TOP + ROW * len(rows)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {bottom + 30}" width="{WIDTH}"'
        ' font-family="sans-serif" font-size="14" fill="#24292f">',
        '<rect width="100%" height="100%" fill="#fff"/>',
        '<text x="16" y="26" font-weight="bold">Start to exit of true: median, on a logarithmic scale</text>',
    ]
    for mark in (1, 10, 100, 1000):
        across = place_of(mark)
        parts.append(f'<path d="M{across} {TOP}V{bottom}" stroke="#d0d7de"/>')
        parts.append(f'<text x="{across}" y="{bottom + 18}" text-anchor="middle" fill="#57606a">{mark} ms</text>')
    for row, (name, ms) in enumerate(rows):
        middle = TOP + ROW * row + ROW // 2
        colour = "#0969da" if name.startswith("remand") else "#6e7781"
        parts.append(f'<text x="{LEFT - 10}" y="{middle + 5}" text-anchor="end">{escape(name)}</text>')
        parts.append(f'<circle cx="{place_of(ms)}" cy="{middle}" r="6" fill="{colour}"/>')
        parts.append(f'<text x="{place_of(ms) + 12}" y="{middle + 5}" fill="{colour}">{ms:g}</text>')
    return "\n".join([*parts, "</svg>\n"])


if __name__ == "__main__":
    (DOCS / "start.svg").write_text(draw(medians()))
