"""Draws the speeds that `benchmarks.workflow --json` saved.

python -m benchmarks.chart speeds.json docs/speed.svg
"""

import argparse
import json
from pathlib import Path

LABELS = {
    "melmill": "melmill, GPU",
    "kaldi": "Kaldi, GPU, from WAV",
    "lhotse": "Lhotse, GPU, without CMVN",
    "melmill, no GPU, WAV": "melmill, no GPU, from WAV",
    "melmill, no GPU": "melmill, no GPU",
    "kaldi on the cores": "Kaldi, no GPU, from WAV",
    "lhotse on the cores": "Lhotse, no GPU, without CMVN",
}
TITLE = "From FLAC files to stored fbank with CMVN, in times real time"
WIDTH, LEFT, LONGEST, ROW = 720, 220, 420, 28


def chart(speeds: dict[str, float]) -> str:
    fastest, height = max(speeds[key] for key in LABELS), ROW * (len(LABELS) + 2)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" '
        'font-family="sans-serif" font-size="13">',
        '<rect width="100%" height="100%" fill="white"/>',
        f'<text x="{LEFT}" y="24" font-weight="bold">{TITLE}</text>',
    ]
    for row, (key, label) in enumerate(LABELS.items(), 2):
        y, length = row * ROW, round(LONGEST * speeds[key] / fastest)
        colour = "#1f6fb2" if key.startswith("melmill") else "#9aa3ab"
        parts += [
            f'<text x="{LEFT - 8}" y="{y}" text-anchor="end">{label}</text>',
            f'<rect x="{LEFT}" y="{y - 14}" width="{length}" height="19" fill="{colour}"/>',
            f'<text x="{LEFT + length + 6}" y="{y}">{round(speeds[key], -2):,.0f}</text>',
        ]
    return "\n".join([*parts, "</svg>\n"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("speeds", type=Path)
    parser.add_argument("svg", type=Path)
    arguments = parser.parse_args()
    arguments.svg.write_text(chart(json.loads(arguments.speeds.read_text())))


if __name__ == "__main__":
    main()
