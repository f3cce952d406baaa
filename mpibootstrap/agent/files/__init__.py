"""A job's uploaded folder: the store that holds it, and each pod's copy. Standard library only."""

import os

from mpibootstrap.agent import programs

# Before hashlib or ssl loads: the image's configuration is written for its own OpenSSL, not for ours.
if programs.BUNDLED:
    os.environ["OPENSSL_CONF"] = "/dev/null"
