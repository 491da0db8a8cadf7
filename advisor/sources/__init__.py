"""Reads servers and files. Credentials never leave this package."""
