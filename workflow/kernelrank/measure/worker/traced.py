"""A nursery of workers that nsys has launched: `python -m kernelrank.measure.worker.traced SOCKET MODULE...`."""

import contextlib
import ctypes
import os
import socket
import sys
from multiprocessing.connection import Connection

from kernelrank.measure.preloading import import_libraries
from kernelrank.measure.worker import nursery

# How often it looks whether its socket is still there. That is removed when the run ends.
LOOK_S = 0.5


def _work(connection: Connection) -> None:
    from kernelrank.measure.worker.__main__ import be_forked

    try:
        be_forked(connection, kept=dict(os.environ))  # nsys finds its way in through variables
    except SystemExit as ending:  # nsys writes out its capture only when C's exit() is called
        ctypes.CDLL(None).exit(ending.code)


def main(path: str, *modules: str) -> None:
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(path)
        listener.listen()
        listener.settimeout(LOOK_S)
        import_libraries(modules)
        while os.path.exists(path):
            with contextlib.suppress(TimeoutError), Connection(listener.accept()[0].detach()) as connection:
                nursery.raise_children(connection, lambda: None, _work)


if __name__ == "__main__":
    main(*sys.argv[1:])
    os._exit(0)
