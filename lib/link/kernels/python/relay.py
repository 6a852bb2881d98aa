"""Carries one cell to its context's tender, and the output back. It starts for each cell, so it imports little.

The request is a line of input. The end of the input, or of this process, withdraws the cell or interrupts it.
"""

import os
import select
import socket
import sys

NO_KERNEL = 3
INPUT = 0


def await_turn(tender: socket.socket) -> bool:
    """False if the cell is withdrawn first."""
    try:
        os.chdir(sys.argv[2])
        tender.connect("cells")
        if INPUT in select.select([INPUT, tender.fileno()], [], [])[0]:
            return False
        if tender.recv(1):
            return True
    except OSError:
        pass
    sys.exit(NO_KERNEL)


def relay(tender: socket.socket) -> None:
    watched = [INPUT, tender.fileno()]
    while True:
        if INPUT in select.select(watched, [], [])[0]:
            watched.remove(INPUT)
            tender.shutdown(socket.SHUT_WR)
            continue
        output = tender.recv(1 << 18)
        if not output:
            return
        sys.stdout.buffer.write(output)
        sys.stdout.buffer.flush()


def main() -> None:
    request = sys.stdin.buffer.readline()
    tender = socket.socket(socket.AF_UNIX)
    if await_turn(tender):
        tender.sendall(request)
        relay(tender)


main()
