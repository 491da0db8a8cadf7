"""Finds the deployment that a target names, in files or among containers."""
