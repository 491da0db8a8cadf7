"""Generates Compose services, .env lines and routes for a plan. Its inputs contain no secret."""
