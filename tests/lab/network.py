"""A network namespace with only a loopback interface."""

import fcntl
import os
import socket
import struct

_SET_INTERFACE_FLAGS = 0x8914
_UP = 0x1


def isolate_network():
    """Applies to this thread and its later children. A no-op except for root on Linux."""
    try:
        os.unshare(os.CLONE_NEWNET)
    except AttributeError, OSError:
        return
    with socket.socket() as any_socket:
        fcntl.ioctl(any_socket, _SET_INTERFACE_FLAGS, struct.pack("16sH22x", b"lo", _UP))
