"""The probe workflows that a load drill calls."""

from importlib.resources import files


def read_probe_workflows() -> str:
    """JSON for `n8n import:workflow`."""
    return (files("advisor.execution") / "probes.json").read_text(encoding="utf-8")
