"""The errors whose messages are shown to the user."""


class InputError(Exception):
    """Bad input or a refused request. The message is one line that names the cause."""


class EncodingError(InputError):
    """A file is not UTF-8 text."""


class NoTargetError(InputError):
    """The command was given no target to read."""


class FloatingVersionError(InputError):
    """The user must provide n8n's version. `instruction` says how, in the CLI or the TUI."""

    def __init__(self, instruction: str = "give --n8n-version") -> None:
        super().__init__(
            "main's image tag floats, and workers must run the version that it runs now: "
            f"{instruction} (`n8n --version` in the container prints it)"
        )


def format_safe_error(error: BaseException) -> str:
    """Returns an `InputError`'s message. Any other may hold a secret, so is logged by type."""
    if isinstance(error, InputError):
        return str(error)
    import logging  # Imported lazily: it would slow every start.

    logger = logging.getLogger("advisor")
    message = f"a fault in n8n-advisor ({type(error).__name__})"
    # Only `open_log` sets the level.
    if logger.level == logging.NOTSET:
        return f"{message}; --log-file FILE saves its traceback"
    logger.error("unexpected %s", type(error).__name__, exc_info=error)
    return f"{message}; its traceback is in the log file"
