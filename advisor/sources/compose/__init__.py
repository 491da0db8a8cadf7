"""Compose projects, read as `docker compose` reads them."""
