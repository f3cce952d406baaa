"""The store's process, and the relay through which the user's exec reaches it."""

import contextlib
import os
import socket
import threading
import time
from collections.abc import Callable, Sequence

from mpibootstrap import sigterm
from mpibootstrap.agent.errors import AgentError, log
from mpibootstrap.agent.filestore.blob_store import BlobStore
from mpibootstrap.agent.filestore.handlers import RequestHandler, refuse
from mpibootstrap.agent.filesync import tls
from mpibootstrap.deadline import until
from mpibootstrap.protocol import file_transfer, store
from mpibootstrap.protocol.file_transfer import ProtocolError, StoreError

SOCKET = f"{store.SOCKET_DIR}/socket"

# More connections wait in the kernel's queue, which bounds the memory.
_AT_ONCE = 128
_HANDSHAKE_SECONDS = 10
# The user's side reads its own files between two messages.
_USER_SILENCE_SECONDS = 3600


def serve(folder: str, flags: Sequence[str], path: str = SOCKET, access: store.Access | None = None) -> int:
    """Until the user releases it."""
    access = access or store.Access("", [])
    # It does not exit with 0, which says that the outputs were fetched.
    sigterm.handle()
    try:
        blobs = BlobStore(folder, "--durable" in flags, "--refill" in flags)
        handler, fault = RequestHandler(blobs), ""
    except (OSError, StoreError) as error:
        if "--on-trial" in flags:
            raise AgentError(f"cannot use the claim: {error}", code=store.UNUSABLE_CLAIM) from None
        # It stays to tell the user, who would otherwise see only a pod that keeps restarting.
        handler, fault = (
            None,
            f"it cannot use its volume as UID {os.getuid()} ({error}). Check the claim's owner",
        )
        log(f"the store has stopped: {fault}")

    def answer_user(connection: socket.socket) -> None:
        with tls.streaming(connection, _USER_SILENCE_SECONDS) as stream:
            handler.answer(stream, from_user=True) if handler else refuse(stream, fault)

    with contextlib.suppress(FileNotFoundError):
        os.unlink(path)
    listener = socket.socket(socket.AF_UNIX)
    listener.bind(path)
    listener.listen()
    _spawn(lambda: _accept(listener, answer_user))
    if handler is None:
        threading.Event().wait()
        return 1
    context = tls.context(access.key_file, server=True)

    def answer_node(connection: socket.socket) -> None:
        connection.settimeout(_HANDSHAKE_SECONDS)
        with tls.streaming(context.wrap_socket(connection, server_side=True)) as stream:
            handler.answer(stream, from_user=False)

    _open_port(access, access.port, answer_node)
    blobs.filled.wait()
    _open_port(access, store.FILLED_PORT, lambda _: None)
    handler.released.wait()
    # The relay ends with this process, and has yet to pass the answer on.
    time.sleep(1)
    return 0


def _open_port(access: store.Access, number: int, answer: Callable[[socket.socket], None]) -> None:
    host = access.hosts[0] if access.hosts else ""
    both = not host and socket.has_dualstack_ipv6()
    family = socket.AF_INET6 if both else socket.AF_INET
    port = socket.create_server((host, number), family=family, backlog=4096, dualstack_ipv6=both)
    _spawn(lambda: _accept(port, answer))


def _accept(listener: socket.socket, answer: Callable[[socket.socket], None]) -> None:
    turns = threading.Semaphore(_AT_ONCE)

    def attend(connection: socket.socket) -> None:
        try:
            # The other end knows, and the kubelet's probe ends this way too.
            with connection, contextlib.suppress(OSError, ProtocolError):
                answer(connection)
        finally:
            turns.release()

    while turns.acquire():
        try:
            threading.Thread(target=attend, args=(listener.accept()[0],), daemon=True).start()
        except OSError:
            turns.release()
            time.sleep(0.1)


def _spawn(target: Callable[[], None]) -> None:
    threading.Thread(target=target, daemon=True).start()


def relay(path: str = SOCKET) -> int:
    """Joins standard input and output to the store."""
    connection = socket.socket(socket.AF_UNIX)
    # The container runs a moment before the store listens, and longer where it has a journal to read.
    if not until(lambda: not connection.connect_ex(path), 60, 0.02):
        raise AgentError("the store does not answer. Its log says why.")

    def inward() -> None:
        with contextlib.suppress(OSError):
            while piece := os.read(0, file_transfer.PIECE):
                connection.sendall(piece)
            connection.shutdown(socket.SHUT_WR)

    _spawn(inward)
    with open(1, "wb", closefd=False) as output, contextlib.suppress(ConnectionError):
        while piece := connection.recv(file_transfer.PIECE):
            output.write(piece)
            output.flush()
    return 0
