"""Offer a port of another network namespace on this one's loopback: api_relay.py NAMESPACE_FILE PORT_FILE.

It picks a free port, writes it to PORT_FILE, and relays to the same port on the namespace's loopback, so
one kubeconfig works on both sides.
"""

import asyncio
import contextlib
import ctypes
import os
import socket
import sys
from pathlib import Path

CLONE_NEWNET = 0x40000000


async def pump(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with contextlib.suppress(OSError), contextlib.closing(writer):
        while data := await reader.read(1 << 16):
            writer.write(data)
            await writer.drain()


async def serve(listener: socket.socket) -> None:
    async def relay(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            far_reader, far_writer = await asyncio.open_connection(*listener.getsockname())
        except OSError:
            writer.close()
            return
        await asyncio.gather(pump(reader, far_writer), pump(far_reader, writer))

    server = await asyncio.start_server(relay, sock=listener)
    await server.serve_forever()


def free_listener() -> socket.socket:
    # Below the ephemeral range, so that no client socket in the namespace takes the port first.
    for port in range(16443, 16700):
        with contextlib.suppress(OSError):
            return socket.create_server(("127.0.0.1", port))
    sys.exit("no loopback port from 16443 to 16699 is free")


def main(namespace: str, port_file: str) -> None:
    # A socket stays in the namespace that it was made in; later ones belong to the cluster's.
    listener = free_listener()
    with open(namespace) as handle:
        if ctypes.CDLL(None, use_errno=True).setns(handle.fileno(), CLONE_NEWNET):
            sys.exit(f"cannot enter {namespace}: {os.strerror(ctypes.get_errno())}")
    Path(port_file).write_text(str(listener.getsockname()[1]))
    asyncio.run(serve(listener))


if __name__ == "__main__":
    main(*sys.argv[1:])
