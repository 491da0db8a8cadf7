"""Reads the executions of the last 30 days, in short queries."""
