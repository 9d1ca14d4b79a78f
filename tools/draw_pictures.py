"""Redraw the pictures of docs/plots.md, by running the code that stands above each of them."""

import io
import re
from pathlib import Path

import matplotlib.pyplot as plt
from PIL import Image

PAGE = Path(__file__).parents[1] / "docs" / "plots.md"
CODE_AND_PICTURE = re.compile(r"```python\n(.*?)```\s*(?:!\[[^]]*\]\((.*?)\))?", re.DOTALL)

namespace: dict[str, object] = {}
for code, picture in CODE_AND_PICTURE.findall(PAGE.read_text(encoding="utf-8")):
    exec(code, namespace)
    if picture:
        drawn = io.BytesIO()
        plt.savefig(drawn, dpi=90)
        # A palette makes the file about a third of the size.
        Image.open(drawn).convert("RGB").quantize(256).save(PAGE.parent / picture, optimize=True)
