"""The name of the user who runs the program."""

import getpass
import os


def get_current_user() -> str:
    """Prefers SUDO_USER, since "root" identifies no person."""
    try:
        return os.environ.get("SUDO_USER") or getpass.getuser()
    except OSError:
        return "unknown"
