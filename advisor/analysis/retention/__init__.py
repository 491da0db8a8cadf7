"""How much history n8n's pruning retains, and its size on disk."""
