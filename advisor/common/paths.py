"""Parses every path that the user enters, in a field or as an argument."""

import os
from pathlib import Path

from advisor.common.errors import InputError
from advisor.common.files import expand_home

_MAX_LENGTH = 120


def parse_path(text: str) -> Path:
    """Expands `~`, and rejects a path on which `stat` fails. The path need not exist."""
    if not text:
        raise InputError("the path is empty")
    path = expand_home(text)
    if text.startswith("~") and path == Path(text) and not os.path.lexists(path.parts[0]):
        hint = f"for your home directory, write ~/{text[1:]}"
        raise InputError(f"{text}: there is no user {path.parts[0][1:]!r}; {hint}")
    try:
        path.stat()
    except FileNotFoundError:
        pass
    except OSError as error:
        # A long path must not push the cause off the screen.
        name = str(path) if len(str(path)) <= _MAX_LENGTH else f"…{str(path)[-_MAX_LENGTH:]}"
        raise InputError(f"{name}: {error.strerror}") from None
    return path
