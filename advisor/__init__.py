"""A terminal advisor and runbook for n8n's queue mode."""

__version__ = "0.2.0"
