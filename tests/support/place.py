"""Sent to ranks with a test's function, so it imports nothing of the tests."""

import os
import socket


def place():
    return int(os.environ["RANK"]), socket.gethostname()
