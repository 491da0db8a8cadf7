"""The file of `watch --save` and `--replay`."""

from advisor.sources.recording.reader import NoSnapshotError, Recording
from advisor.sources.recording.writer import Recorder

__all__ = ["NoSnapshotError", "Recorder", "Recording"]
