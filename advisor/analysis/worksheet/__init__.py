"""Whether to switch to queue mode."""
