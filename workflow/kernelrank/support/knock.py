"""What a rule starts: `python -I -S knock.py COMMAND...`. It has a warm server run the command, or else becomes it.

It runs without the package, and imports as little as it can.
"""

import marshal
import os
import socket
import sys

# Names a folder that has, for each job, a link to the socket of the server that can run it.
VARIABLE = "KERNELRANK_SERVERS"
REFUSED = 255


def door(folder: str, stage: str, output: str) -> str:
    return os.path.join(folder, f"{stage}-{os.path.basename(os.path.dirname(output))}")


def knock(command: list[str]) -> int:
    with socket.socket(socket.AF_UNIX) as server:
        if not os.getenv(VARIABLE) or server.connect_ex(os.path.realpath(door(os.environ[VARIABLE], *command[-2:]))):
            return REFUSED
        try:
            socket.send_fds(server, [b"."], [0, 1, 2])
            server.sendall(marshal.dumps((command, os.getcwd(), dict(os.environ))))
            began = server.recv(1)
        except ConnectionError:  # the server could not start
            return REFUSED
        if not began:
            return REFUSED
        if not (status := server.recv(1)):
            print("kernelrank: the stage's process was killed.", file=sys.stderr)
        return status[0] if status else 1


if __name__ == "__main__":
    try:
        if (answer := knock(sys.argv[1:])) == REFUSED:
            os.execv(sys.argv[1], sys.argv[1:])
    except KeyboardInterrupt:
        answer = 130
    sys.exit(answer)
