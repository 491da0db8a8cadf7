"""The use cases, independent of the CLI and the TUI."""
