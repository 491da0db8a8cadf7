"""The context that a deployment rule receives, and the runner that evaluates the rules."""
