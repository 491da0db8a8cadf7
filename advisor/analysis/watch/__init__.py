"""Evaluates a stack's metrics over time."""
