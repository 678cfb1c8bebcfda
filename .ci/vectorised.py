"""Checks GCC's report that the loops for which neon.h has no code were vectorised."""

import re
import sys
from pathlib import Path

# Each loop, by a part of its body in Cython or in C.
LOOPS = {
    "uint8 to float32, scaled": "singles[at] = <float>source[at] / <float>255",
    "uint8 to float64, scaled": "doubles[at] = source[at] / 255.0",
    "to float32": "singles[at] = <float>source[at]\n",
    "to float64": "doubles[at] = <double>source[at]",
    "mean and std": "(values[at] - mean[at]) / std[at]",
    "statistics": "total += values[at]",
    "filter, first row": "target[at] = line[at] * weight",
    "filter, other rows": "target[at] += line[at] * weight",
    "add displacements": "values[at] += added[at]",
    "noise": "(counter ^ counter >> 16)",
    "round to bytes": "(values[at] + 0.5f)",
    "pair rows": "pairs[2 * at] = upper[at]",
    "Pillow's filter": "sums[at] += line[at] * weight",
    "Pillow's filter, to bytes": "target[at] = idx_sum_to_byte(sums[at])",
    "grey": "red[at] * 19595",
    "sum of bytes": "sum += values[at]",
    "brightness, contrast and saturation": "(float)(values[at] - dull[at])",
    "hue, the order of the channels": "const uint8_t red = reds[at]",
    "hue, there": "range = top - bottoms[at]",
    "hue, back": "(hues[at] * 6)",
    "hue, to the channels": "const uint8_t sector = hues[at]",
    "grey of floats": "green[at], 0.587f",
    "jitter of floats": "others[at], their_share",
    "hue of floats": "const float red = reds[at]",
    "pixels to planes": "reds[at] = pixels[3 * at]",
    "planes to pixels": "    pixels[3 * at] = planes[at]",
    "planes to wide pixels": "wide_pixels[3 * at] = planes[at]",
    "cells in fixed point": "m[0] * xs[at] + m[1] * ys[at] + m[2]",
}


def vectorised_bodies(report):
    """The start of each loop's body. Cython quotes it in a comment, with an arrow."""
    pattern = r"(\S+):(\d+):\d+: optimized: loop vectorized using 16 byte"
    for path, line in set(re.findall(pattern, report)):
        lines = Path(path).read_text().splitlines()[int(line) - 1 :]
        if path.endswith(".h"):
            yield "\n".join(lines[:2])
        else:
            quoted = next((text for text in lines if "# <<<" in text), "")
            yield quoted.partition("  # <<<")[0].rstrip()


bodies = "".join(f"{body}\n" for body in vectorised_bodies(Path(sys.argv[1]).read_text()))
for name, body in LOOPS.items():
    print(f"{name}: {'NEON' if body in bodies else 'NOT VECTORISED'}")
sys.exit(not all(body in bodies for body in LOOPS.values()))
