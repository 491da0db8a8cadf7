"""Builds shell commands from the resolved deployment. None holds a secret or a guessed name."""
