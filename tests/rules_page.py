"""Writes docs/rules.md from the rules themselves: `python -m tests.rules_page`."""

from pathlib import Path

from advisor.actions.check import get_lint_rules
from advisor.analysis.deployment.rule_context import DEPLOYMENT_RULES

PAGE = Path(__file__).parents[1] / "docs/rules.md"
INTRODUCTION = """\
# Rules

[`check`](checking.md) exits 1 on errors and warnings, not on notes. A finding can have a lower
severity than its rule. `python -m tests.rules_page` generates this page.
"""


MODULE_TITLES = {
    "topology": "Topology",
    "consistency": "Agreement between processes",
    "addresses": "Finding Redis and Postgres",
    "storage": "Files that processes share",
    "capacity": "Capacity",
    "postgres": "Postgres and PgBouncer",
    "redis": "Redis",
    "health": "Health checks and ports",
    "runners": "Task runners",
    "webhooks": "Webhooks",
    "ignored_settings": "Settings that n8n ignores",
}


def render_page():
    sections = {title: [] for title in MODULE_TITLES.values()}
    for rule in DEPLOYMENT_RULES.rules.values():
        module = rule.function.__module__.rpartition(".")[2]
        title = MODULE_TITLES.get(module, module.replace("_", " ").capitalize())
        sections.setdefault(title, []).append(rule)
    sections["Waivers"] = [get_lint_rules()["bad-waiver"]]
    sections["Workflows"] = [
        rule for rule in get_lint_rules().values() if rule.family == "workflows"
    ]
    parts = [INTRODUCTION]
    for title, rules in sections.items():
        rows = "".join(f"- `{rule.id}` ({rule.severity}): {rule.summary}\n" for rule in rules)
        parts.append(f"## {title}\n\n{rows}")
    return "\n".join(parts)


if __name__ == "__main__":
    PAGE.write_text(render_page(), encoding="utf-8")
