"""The single definition of each limit, shared by all commands."""
