"""Checklists, runbooks and the record of a run."""
