#!/usr/bin/env python3
"""Makes the pictures in this folder: runs the view on a real trace in a pseudo-terminal and paints its cells.

    pip install pillow pyte
    docs/images/make.py target/release/gpuheap-top

It needs the DejaVu Sans Mono font (Debian's fonts-dejavu-core).
"""

import argparse
import fcntl
import os
import pty
import select
import struct
import subprocess
import termios
from dataclasses import dataclass
from pathlib import Path

import pyte
from PIL import Image, ImageDraw, ImageFont

HERE = Path(__file__).resolve().parent
CELL_WIDTH, CELL_HEIGHT, FONT_SIZE, MARGIN = 12, 25, 20, 16
DARK, LIGHT = ("#d8dee9", "#14171f"), ("#1c1f26", "#ffffff")
# A font leaves gaps between lines, so blocks are painted: (left, top, right, bottom) in eighths of a cell.
BLOCKS = {
    **{glyph: (0, 8 - size, 8, 8) for size, glyph in enumerate("▁▂▃▄▅▆▇█", 1)},
    **{glyph: (0, 0, size, 8) for size, glyph in enumerate("▏▎▍▌▋▊▉", 1)},
    "▀": (0, 0, 8, 4),
    "▐": (4, 0, 8, 8),
    "┃": (3, 0, 5, 8),
}
# The same for lines: from the middle of the cell to its left, right, upper and lower edge.
LINES = {"─": "lr", "│": "ud", "╭": "rd", "╮": "ld", "╰": "ru", "╯": "lu", "├": "udr", "╵": "u"}


@dataclass
class Picture:
    name: str
    trace: str
    keys: str = ""
    columns: int = 132
    lines: int = 38
    colours: tuple[str, str] = DARK


PICTURES = [
    Picture("overview", "traces/demo.ghtrace", "G", lines=44),
    Picture("map", "traces/demo.ghtrace", "G2"),
    Picture("traffic", "traces/demo.ghtrace", "2cv"),
    Picture("flame", "traces/torch-training.ghtrace", "5vv", lines=26),
]


def capture(binary: Path, picture: Picture) -> pyte.Screen:
    screen = pyte.Screen(picture.columns, picture.lines)
    stream = pyte.ByteStream(screen)
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", picture.lines, picture.columns, 0, 0))
    with subprocess.Popen(
        [binary.resolve(), picture.trace],
        stdin=theirs,
        stdout=theirs,
        cwd=HERE.parent.parent,
        env={**os.environ, "TERM": "xterm-256color"},
        start_new_session=True,
    ) as view:
        for key in ["", *picture.keys]:
            os.write(ours, key.encode())
            # While it works, the view redraws five times a second.
            patience = 60.0
            while select.select([ours], [], [], patience)[0]:
                stream.feed(os.read(ours, 1 << 16))
                patience = 0.5 if any(line.strip() for line in screen.display) else patience
        view.terminate()
    return screen


def paint(screen: pyte.Screen, colours: tuple[str, str]) -> Image.Image:
    fonts = [ImageFont.truetype(name, FONT_SIZE) for name in ("DejaVuSansMono.ttf", "DejaVuSansMono-Bold.ttf")]
    size = (screen.columns * CELL_WIDTH + 2 * MARGIN, screen.lines * CELL_HEIGHT + 2 * MARGIN)
    image = Image.new("RGB", size, colours[1])
    pen = ImageDraw.Draw(image)
    for line in range(screen.lines):
        for column in range(screen.columns):
            cell = screen.buffer[line][column]
            pair = zip((cell.fg, cell.bg), colours, strict=True)
            ink, paper = [default if colour == "default" else f"#{colour}" for colour, default in pair]
            if cell.reverse:
                ink, paper = paper, ink
            x, y = MARGIN + column * CELL_WIDTH, MARGIN + line * CELL_HEIGHT
            pen.rectangle((x, y, x + CELL_WIDTH - 1, y + CELL_HEIGHT - 1), paper)
            if cell.data in BLOCKS:
                sides = zip(BLOCKS[cell.data], (CELL_WIDTH, CELL_HEIGHT) * 2, strict=True)
                left, top, right, bottom = [round(eighths * whole / 8) for eighths, whole in sides]
                pen.rectangle((x + left, y + top, x + right - 1, y + bottom - 1), ink)
            elif cell.data in LINES:
                middle = (x + CELL_WIDTH // 2, y + CELL_HEIGHT // 2)
                ends = {
                    "l": (x, middle[1]),
                    "r": (x + CELL_WIDTH - 1, middle[1]),
                    "u": (middle[0], y),
                    "d": (middle[0], y + CELL_HEIGHT - 1),
                }
                for end in LINES[cell.data]:
                    pen.line((middle, ends[end]), ink)
            else:
                pen.text((x, y), cell.data, ink, fonts[cell.bold])
    return image


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("binary", type=Path, help="the gpuheap-top to run")
    binary = parser.parse_args().binary
    for picture in PICTURES:
        image = paint(capture(binary, picture), picture.colours)
        image.save(HERE / f"{picture.name}.png", optimize=True)


if __name__ == "__main__":
    main()
