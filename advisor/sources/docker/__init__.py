"""The containers of a Docker engine."""
