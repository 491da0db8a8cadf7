"""Main's running mode and its configured mode, each with its evidence."""

from advisor.analysis.mode import Mode


def describe_mode(mode: Mode) -> list[str]:
    if mode.configured == "unknown":
        return [f"Mode: {mode.name}; {mode.evidence}"]
    evidence = "the files do not show what runs" if mode.running == "unknown" else mode.evidence
    configured = f"Configured mode: {mode.configured}; {mode.configured_evidence}"
    return [f"Running mode: {mode.running}; {evidence}", configured]
