"""Converts a terminal's content to a PNG.

tmux capture-pane -ep | python -m tests.picture out.png [--light]
"""

import io
import re
import subprocess
import sys

from rich.console import Console
from rich.terminal_theme import DEFAULT_TERMINAL_THEME, SVG_EXPORT_THEME
from rich.text import Text

from tests.lab.install import FONT


def convert_svg_to_png(svg, path):
    local = re.sub(r"@font-face \{.*?\}", "", svg, flags=re.DOTALL).replace("Fira Code", FONT)
    local = local.replace("font-family: arial", f"font-family: {FONT}")
    local = local.replace("<text ", '<text xml:space="preserve" ')
    subprocess.run(["rsvg-convert", "--output", path], input=local.encode(), check=True)


def convert_ansi_to_png(ansi, path, light=False):
    lines = Text.from_ansi(ansi.removesuffix("\n")).split("\n", allow_blank=True)
    width = max(80, *(line.cell_len for line in lines))
    console = Console(file=io.StringIO(), record=True, width=width, color_system="truecolor")
    for line in lines:
        console.print(line, no_wrap=True)
    theme = DEFAULT_TERMINAL_THEME if light else SVG_EXPORT_THEME
    convert_svg_to_png(console.export_svg(title="", theme=theme, font_aspect_ratio=0.602), path)


if __name__ == "__main__":
    convert_ansi_to_png(sys.stdin.read(), sys.argv[1], "--light" in sys.argv)
