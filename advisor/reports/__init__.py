"""Builds reports from analysis results, and renders them as text, JSON, Markdown or SARIF."""
