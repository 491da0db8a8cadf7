"""A DNS server that answers every query with NXDOMAIN."""

import socketserver
import threading

_RESPONSE_FLAGS = b"\x81\x83"  # response, recursion desired and available, NXDOMAIN


class _Handler(socketserver.BaseRequestHandler):
    def handle(self):
        query, connection = self.request
        connection.sendto(query[:2] + _RESPONSE_FLAGS + query[4:], self.client_address)


class NxdomainServer(socketserver.UDPServer):
    """Without an upstream server, Docker's resolver lets a stopped service's name time out."""

    def __init__(self, address):
        super().__init__((address, 53), _Handler)

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.1], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
