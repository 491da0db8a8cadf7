"""Reads Redis and the Bull queues in it."""
