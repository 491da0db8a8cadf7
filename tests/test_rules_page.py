from advisor.actions.check import get_lint_rules
from tests.rules_page import PAGE, render_page


def test_the_page_is_current():
    assert PAGE.read_text(encoding="utf-8") == render_page(), "run: python -m tests.rules_page"
    assert all(f"`{name}`" in render_page() for name in get_lint_rules())
