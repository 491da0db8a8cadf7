"""Reads n8n's database, Postgres or SQLite."""
