"""The report of `place`: whether to keep, split or move one workflow."""

from collections.abc import Mapping

from advisor.analysis.workflows.placement.questions import QUESTIONS
from advisor.analysis.workflows.placement.record_section import format_source, format_value
from advisor.analysis.workflows.placement.verdict import VERDICTS, Placement
from advisor.common.formatting import format_count
from advisor.reports.builders import add_heading
from advisor.reports.document import Block, Heading, Item, Report, Table, Text


def build_verdict_item(placement: Placement) -> Item:
    verdict = VERDICTS[placement.verdict]
    if open_count := len(placement.open_questions):
        caveat = f"{format_count(open_count, 'open question')} could change that."
        return Item(verdict, "unknown", [caveat], label="so far", strong=True)
    return Item(verdict, "pass", label="verdict", strong=True)


def build_placement_blocks(placement: Placement) -> list[Block]:
    blocks: list[Block] = [Item(reason) for reason in placement.reasons]
    if nodes := placement.nodes:
        title = f"{format_count(len(nodes), 'node')} would move"
        blocks += [Heading(title), Text(" · ".join(nodes))]
    blocks += add_heading("The new job needs", map(Item, placement.job_needs))
    return blocks + add_heading("To mend", map(Item, placement.fixes))


def build_section_blocks(section: Mapping[str, object]) -> list[Block]:
    """`section` is a placement as stored in a record. The user may have edited it."""
    verdict = str(section.get("verdict"))
    text = next((text for name, text in VERDICTS.items() if name == verdict), verdict.capitalize())
    blocks: list[Block] = [Heading(f"Keep, split or move: {section.get('workflow')}")]
    blocks.append(Text(f"{text} (answered by {section.get('by')})", "strong"))
    for key, lines in section.items():
        if isinstance(lines, list) and lines:
            blocks.append(Item(key.replace("_", " ").capitalize(), details=[*map(str, lines)]))
    return blocks


def build_placement_report(placement: Placement) -> Report:
    rows, answers = [], {}
    for name, question in QUESTIONS.items():
        value, source = placement.get_value(name), format_source(placement, name)
        rows.append((name, question.text, format_value(value), source))
        answers[name] = {"value": value, "source": source}
    blocks: list[Block] = [Heading(placement.workflow.name), build_verdict_item(placement)]
    blocks += build_placement_blocks(placement)
    blocks += [Heading("Answers"), Table(("Id", "Question", "Answer", "From"), rows)]
    if open_questions := placement.open_questions:
        blocks.append(Text(f"Answer with --yes ID or --no ID: {', '.join(open_questions)}"))
    data = {
        "workflow": {"id": placement.workflow.id, "name": placement.workflow.name},
        "verdict": placement.decision,
        "so_far": placement.verdict,
        "open_questions": open_questions,
        "because": placement.reasons,
        "to_mend": placement.fixes,
        "nodes_to_move": placement.nodes,
        "new_job_needs": placement.job_needs,
        "answers": answers,
    }
    return Report("Keep, split or move", blocks, data, "unknown" if open_questions else "pass")
