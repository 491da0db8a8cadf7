"""Reads workflows, from files and from the database, and counts from their executions."""
