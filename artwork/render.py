"""Render the starter set's pictures from their SVG sources: `python artwork/render.py`."""

import io
from pathlib import Path

import resvg_py
from PIL import Image

from lm_eval_idiomalign.lotbench.items import STARTER

WIDTH = 512
COLOURS = 64


def render(source: Path, target: Path) -> None:
    # The scenes use no fonts, so that they come out the same everywhere.
    png = resvg_py.svg_to_bytes(svg_path=str(source), width=WIDTH, skip_system_fonts=True)
    picture = Image.open(io.BytesIO(png)).convert("RGB")
    picture.quantize(COLOURS, Image.Quantize.FASTOCTREE, dither=Image.Dither.NONE).save(target, optimize=True)


if __name__ == "__main__":
    (STARTER / "pictures").mkdir(exist_ok=True)
    for scene in sorted(Path(__file__).with_name("scenes").glob("*.svg")):
        render(scene, STARTER / "pictures" / f"{scene.stem}.png")
