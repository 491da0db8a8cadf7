"""Causes of stuck executions."""
