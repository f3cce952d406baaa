"""Fresh Ed25519 key pairs, in the OpenSSH format that both sshd and paramiko read."""

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat, PublicFormat

from mpibootstrap.protocol import layout


def generate() -> dict[str, str]:
    """The four files of a job's Secret, by name."""
    client, client_public = _pair()
    host, host_public = _pair()
    return {
        layout.CLIENT_KEY: client,
        layout.CLIENT_PUBLIC_KEY: client_public,
        layout.HOST_KEY: host,
        layout.HOST_PUBLIC_KEY: host_public,
    }


def _pair() -> tuple[str, str]:
    key = Ed25519PrivateKey.generate()
    private = key.private_bytes(Encoding.PEM, PrivateFormat.OpenSSH, NoEncryption())
    public = key.public_key().public_bytes(Encoding.OpenSSH, PublicFormat.OpenSSH)
    return private.decode(), public.decode() + "\n"
