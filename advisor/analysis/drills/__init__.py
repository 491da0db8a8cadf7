"""Evaluates the results of drills."""
