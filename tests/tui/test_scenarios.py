"""After an intended change, `make screenshots` regenerates the expected screens."""

import pytest

from tests.tui.scenarios import EXPECTED_DIRECTORY, SCREEN_CASES, get_screen_text, open_case


@pytest.mark.parametrize("name", SCREEN_CASES)
async def test_the_screen_is_as_expected_at_80_by_24(name):
    async with open_case(name) as ui:
        assert get_screen_text(ui) == (EXPECTED_DIRECTORY / f"{name}.txt").read_text()
