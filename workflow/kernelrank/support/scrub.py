"""Taking out of a text what would identify this host or its user."""

import contextlib
import getpass
import os
import re
import socket
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

ABSOLUTE_FOLDER = re.compile(r"(?<![\w:/.)\]>])/(?:[\w.+@~-]+/)+")
# Shorter names, and these, are ordinary words that would be found inside kernels' names and messages.
MIN_NAME_LENGTH, COMMON_NAMES = 4, ("root", "user", "localhost", "default", "python", "cuda", "kernel")


def scrubber() -> Callable[[str], str]:
    """Paths lose their folders; the names of this host and user are replaced."""
    names = {socket.gethostname(): "host", socket.gethostname().partition(".")[0]: "host"}
    with contextlib.suppress(KeyError, OSError):
        names[getpass.getuser()] = "user"
    private = {name: word for name, word in names.items() if len(name) >= MIN_NAME_LENGTH and name not in COMMON_NAMES}
    roots = [
        root + os.sep for root in (os.getcwd(), sys.prefix, str(Path.home()), tempfile.gettempdir()) if root != os.sep
    ]

    def scrub(text: str) -> str:
        for root in roots:
            text = text.replace(root, "")
        text = ABSOLUTE_FOLDER.sub("", text)
        for name, word in private.items():
            text = re.sub(rf"\b{re.escape(name)}\b", word, text)
        return text

    return scrub
