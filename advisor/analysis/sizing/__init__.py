"""Summarizes a history, replays it on other fleets, and checks a fleet's resource limits."""
