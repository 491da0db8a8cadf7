"""The data models of observed facts. No model holds a secret."""
