"""`make screenshots`: the README's screenshots, and the snapshot tests' expected screens."""

import asyncio
import tempfile
from contextlib import chdir
from pathlib import Path

from tests.picture import convert_svg_to_png
from tests.tui.scenarios import EXPECTED_DIRECTORY, SCREEN_CASES, get_screen_text, open_case

SCREENSHOT_DIRECTORY = Path(__file__).parents[1] / "screenshots"
SCREENSHOT_NAMES = ("diagnose", "sizing", "cutover", "watch")


async def main():
    for name in SCREEN_CASES:
        async with open_case(name) as ui:
            (EXPECTED_DIRECTORY / f"{name}.txt").write_text(get_screen_text(ui))
    for name in SCREENSHOT_NAMES:
        async with open_case(name, (120, 32)) as ui:
            convert_svg_to_png(ui.app.export_screenshot(), SCREENSHOT_DIRECTORY / f"{name}.png")


with tempfile.TemporaryDirectory() as directory, chdir(directory):
    asyncio.run(main())
