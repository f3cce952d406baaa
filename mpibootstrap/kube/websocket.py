"""A client's end of an open websocket, for one reading thread and any number of writing ones.

The usual library masks each byte in Python, and lets two threads into OpenSSL at once.
"""

import contextlib
import select
import socket
import ssl
import struct
import threading
import time

_BINARY, _CLOSE, _PING, _PONG = 0x2, 0x8, 0x9, 0xA
_LAST, _MASKED = 0x80, 0x80
_NOT_NOW = (ssl.SSLWantReadError, ssl.SSLWantWriteError, BlockingIOError)
# Load balancers drop a connection that is silent for a minute.
_PING_SECONDS = 10
# As kubectl allows. TCP's keepalive stays out of it while our own pings are unacknowledged.
_UNANSWERED_SECONDS = 60
_MAX_MESSAGE = 1 << 26


def frame(opcode: int, payload: bytes) -> bytes:
    """The mask is zero: it guards proxies against a web page's scripts, and there are none here."""
    size = len(payload)
    if size < 126:
        head = struct.pack("!BB4x", _LAST | opcode, _MASKED | size)
    elif size < 1 << 16:
        head = struct.pack("!BBH4x", _LAST | opcode, _MASKED | 126, size)
    else:
        head = struct.pack("!BBQ4x", _LAST | opcode, _MASKED | 127, size)
    return head + payload


class WebSocket:
    """Raises OSError, and TimeoutError when nothing has moved either way for idle_timeout seconds.

    With no idle_timeout, the server must at least answer pings.
    """

    def __init__(self, sock: socket.socket, received: bytes, idle_timeout: float | None) -> None:
        sock.setblocking(False)
        self._socket = sock
        self._received = bytearray(received)
        self._idle_timeout = idle_timeout
        self._moved = self._pinged = time.monotonic()
        self._in_tls = threading.Lock()
        self._in_frame = threading.Lock()

    def send(self, message: bytes) -> None:
        with self._in_frame:
            self._write(frame(_BINARY, message))
        self._moved = time.monotonic()

    def receive(self) -> bytes | None:
        """None when the server has closed."""
        message = b""
        while True:
            first, size = self._take(2)
            if size >= 126:
                size = int.from_bytes(self._take(2 if size == 126 else 8), "big")
            if len(message) + size > _MAX_MESSAGE:
                raise ConnectionError("the server sent an oversized message")
            opcode, payload = first & 0xF, self._take(size)
            if opcode == _CLOSE:
                return None
            if opcode == _PING:
                self._control(_PONG, payload)
            elif opcode != _PONG:
                message += payload
                if first & _LAST:
                    self._moved = time.monotonic()
                    return message

    def close(self) -> None:
        """From any thread. Blocked ones wake up."""
        with self._in_tls:
            with contextlib.suppress(OSError):
                socket.socket.shutdown(self._socket, socket.SHUT_RDWR)
            self._socket.close()

    def _take(self, count: int) -> bytes:
        heard = time.monotonic()
        while len(self._received) < count:
            try:
                with self._in_tls:
                    data = self._socket.recv(1 << 16)
            except _NOT_NOW:
                if not self._idle_timeout and time.monotonic() > heard + _UNANSWERED_SECONDS:
                    raise TimeoutError(f"the server has not answered for {_UNANSWERED_SECONDS} s") from None
                if time.monotonic() > self._pinged + _PING_SECONDS:
                    self._pinged = time.monotonic()
                    self._control(_PING, b"")
                self._wait(select.POLLIN)
                continue
            if not data:
                raise ConnectionError("the server hung up")
            self._received += data
            # A server that has written all and closed answers a ping with a reset, and drops the rest.
            heard = self._pinged = time.monotonic()
        taken = bytes(self._received[:count])
        del self._received[:count]
        return taken

    def _control(self, opcode: int, payload: bytes) -> None:
        """Left out where it would block: the reader must go on for the writer to get room."""
        if self._in_frame.acquire(blocking=False):
            try:
                if self._ready(select.POLLOUT, 0):
                    self._write(frame(opcode, payload))
            finally:
                self._in_frame.release()

    def _write(self, data: bytes) -> None:
        view = memoryview(data)
        while view:
            try:
                with self._in_tls:
                    view = view[self._socket.send(view) :]
            except _NOT_NOW:
                self._wait(select.POLLOUT)

    def _wait(self, event: int) -> None:
        ready = self._ready(event, 1000)
        if not ready and self._idle_timeout and time.monotonic() > self._moved + self._idle_timeout:
            raise TimeoutError(f"nothing moved for {self._idle_timeout:g} s")

    def _ready(self, event: int, milliseconds: int) -> bool:
        descriptor = self._socket.fileno()
        if descriptor < 0:
            raise ConnectionError("the connection was closed")
        poller = select.poll()
        poller.register(descriptor, event)
        return bool(poller.poll(milliseconds))
