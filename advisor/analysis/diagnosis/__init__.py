"""Why executions are stuck: what the causes share, and the runner that evaluates them."""
