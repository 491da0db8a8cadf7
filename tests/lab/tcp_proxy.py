"""A TCP proxy on loopback that simulates a slow, hung or dropped SSH tunnel."""

import contextlib
import queue
import socket
import threading
import time

from tests.lab.process import LOOPBACK, find_free_port


class TcpProxy:
    """Relays `.port` to `target_port`; `delay` is the seconds added to each round trip.

    `round_trips` counts server responses that follow client data; `sent` holds all the bytes
    that clients sent. With no target it accepts connections and never answers.
    """

    def __init__(self, target_port=None, delay=0.0):
        self.target_port, self.delay = target_port, delay
        self.port = find_free_port()
        self.round_trips = self.connections = 0
        self.sent = bytearray()
        self._unblocked = threading.Event()
        self._counter_lock = threading.Lock()
        self._sockets = []
        self._listener = None

    def __enter__(self):
        self.resume()
        return self

    def __exit__(self, *_):
        self.drop()

    def hang(self):
        """Connections stay open, new ones are accepted, and no data is forwarded."""
        self._unblocked.clear()

    def drop(self):
        """Closes every connection and refuses new ones."""
        listener, self._listener = self._listener, None
        sockets, self._sockets = self._sockets, []
        for sock in filter(None, [listener, *sockets]):
            _close_socket(sock)
        self._unblocked.set()

    def resume(self):
        self._unblocked.set()
        if not self._listener:
            self._listener = socket.create_server((LOOPBACK, self.port), backlog=512)
            _start_thread(self._accept_clients, self._listener)

    def _accept_clients(self, listener):
        with contextlib.suppress(OSError):
            while True:
                client, _ = listener.accept()
                self.connections += 1
                self._sockets.append(client)
                if self.target_port:
                    self._connect_upstream(client)

    def _connect_upstream(self, client):
        try:
            server = socket.create_connection((LOOPBACK, self.target_port))
        except OSError:
            _close_socket(client)
            return
        self._sockets.append(server)
        has_request = threading.Event()
        for source, sink in ((client, server), (server, client)):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            in_flight = queue.SimpleQueue()
            _start_thread(self._read_socket, source, in_flight, source is client, has_request)
            _start_thread(self._write_socket, sink, in_flight)

    def _read_socket(self, source, in_flight, from_client, has_request):
        with contextlib.suppress(OSError):
            while data := source.recv(1 << 16):
                with self._counter_lock:
                    if from_client:
                        self.sent += data
                        has_request.set()
                    elif has_request.is_set():
                        self.round_trips += 1
                        has_request.clear()
                in_flight.put((time.monotonic() + self.delay / 2, data))
        in_flight.put(None)

    def _write_socket(self, sink, in_flight):
        with contextlib.suppress(OSError):
            for due, data in iter(in_flight.get, None):
                time.sleep(max(0, due - time.monotonic()))
                self._unblocked.wait()
                sink.sendall(data)
        self._unblocked.wait()
        _close_socket(sink)


def _start_thread(function, *arguments):
    threading.Thread(target=function, args=arguments, daemon=True).start()


def _close_socket(sock):
    with contextlib.suppress(OSError):
        sock.shutdown(socket.SHUT_RDWR)
    sock.close()
