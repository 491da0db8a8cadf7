"""Paths that cannot be used, for the tests of path fields and path arguments."""

from pathlib import Path

# Each path, with the cause that its message must name.
INVALID_PATHS = {
    "~.n8n/cut.toml": "there is no user '.n8n'",
    "a\0b.toml": "NUL character",
    "x" * 300: "File name too long",
    "loop": "Too many levels of symbolic links",
    "file/cut.toml": "Not a directory",
}
# Valid for some fields and arguments, and of the wrong type for others.
UNEXPECTED_PATHS = ["directory", "file", "dangling", "missing/cut.toml", "y" * 255, "\udcff"]


def create_bad_paths():
    Path("loop").symlink_to("loop")
    Path("dangling").symlink_to("missing/target")
    Path("file").touch()
    Path("directory").mkdir()
