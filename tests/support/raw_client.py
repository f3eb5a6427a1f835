"""Runs as a tool. Sends its input to the proxy as it is, and prints all that comes back.

With a host as its argument, it first asks for a tunnel there, and speaks TLS in it.
"""

import os
import socket
import ssl
import sys
from contextlib import suppress
from urllib.parse import urlsplit

proxy = urlsplit(os.environ["http_proxy"])
connection = socket.create_connection((proxy.hostname, proxy.port), timeout=20)
for host in sys.argv[1:]:
    connection.sendall(f"CONNECT {host}:443 HTTP/1.1\r\n\r\n".encode())
    assert b" 200 " in connection.recv(4096)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.load_default_certs()
    context.verify_flags |= ssl.VERIFY_X509_STRICT
    connection = context.wrap_socket(connection, server_hostname=host)
connection.sendall(sys.stdin.buffer.read().replace(b"$TOKEN", os.environ["TOKEN"].encode()))
with suppress(ConnectionResetError):
    while data := connection.recv(65536):
        sys.stdout.buffer.write(data)
