"""Errors, formatting, redaction, logging, and the parsers of user input and files."""
