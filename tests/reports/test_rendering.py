import json
import re

from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from rich.cells import cell_len

from advisor.analysis.engine.finding import Finding
from advisor.common.redaction import redact
from advisor.generators.generated_files import GeneratedFiles
from advisor.models.safe_urls import sanitize_url
from advisor.reports.document import Chart, Command, Heading, Item, Report, Table, Text
from advisor.reports.generated_files import build_write_report
from advisor.reports.json import render_json
from advisor.reports.lines import render_sparkline
from advisor.reports.markdown import render_markdown
from advisor.reports.text import render_text
from advisor.tui.widgets.rows import iter_rows

texts = st.text() | st.text("[]()<>*_`#|\\!&~-+=1.: \n\x1b/b")


def make_blocks(text):
    return [
        Heading(text),
        Text(text),
        Item(text, "fail", [text]),
        Command(text, text),
        Table([text, "b"], [[text, text]]),
        Chart(text, [0, 3, 1]),
    ]


@given(texts)
def test_no_text_reaches_a_terminal_as_a_control_character(text):
    report = Report(text, make_blocks(text))
    printed = render_text(report) + render_markdown(report) + render_json({text: text})
    assert not re.search("[\x00-\x09\x0b-\x1f\x7f-\x9f]", printed)
    assert json.loads(render_json({text: text})) == {text: text}


@given(texts)
def test_no_text_becomes_markdown(text):
    def get_token_types(content):
        tokens = (
            MarkdownIt()
            .enable("table")
            .parse(render_markdown(Report(content, make_blocks(content))))
        )
        inline = (child.type for token in tokens for child in token.children or ())
        return {*(token.type for token in tokens), *inline} - {"softbreak"}

    assert get_token_types(text) <= get_token_types("plain")


@given(texts, st.integers(30, 120))
def test_rows_fit_the_screen(text, width):
    for row in iter_rows(make_blocks(text), width):
        assert cell_len("".join(part for part, _ in row).rstrip()) <= width


def test_a_sparkline_keeps_a_lone_spike():
    assert render_sparkline([0] * 500 + [9] + [0] * 499).count("█") == 1


@given(st.text("ab@#$%/:?&=", min_size=1))
def test_no_password_of_a_url_survives(password):
    url = f"postgres://n8n:Z{password}Z@db:5432/n8n"
    assert redact(f"cannot reach {url} now") == "cannot reach postgres://n8n:***@db:5432/n8n now"


@given(st.text("ab@#$%/:?= *<'", min_size=1))
def test_a_sanitized_url_has_no_password(password):
    for url, expected in {
        f"postgres://n8n:{password}@db:5432/n8n": "postgres://n8n@db:5432/n8n",
        f"redis://:{password}@[::1]:6379": "redis://[::1]:6379",
        f"redis://cache:6379?password={password}&db=2": "redis://cache:6379?db=2",
        f"postgres://db/n8n?user=n8n&sslpassword={password}": "postgres://db/n8n?user=n8n",
        f"https://Z{password}@n8n.example.com/?k=abc": "https://n8n.example.com",
    }.items():
        assert sanitize_url(url) == expected


def test_the_write_report_serializes_each_finding_as_an_object():
    fields = {
        "rule": "runner-missing",
        "severity": "error",
        "file": "compose.yaml",
        "line": 48,
        "subject": "worker",
        "message": "No runner is connected.",
        "fix": "Add a runner.",
        "waived": None,
    }
    for findings, expected in (([Finding(**fields)], [fields]), ([], []), (None, None)):
        report = build_write_report(GeneratedFiles(None, remaining_findings=findings))
        assert json.loads(render_json(report.data))["findings"] == expected
