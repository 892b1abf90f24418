"""A `python` whose scripts start in a fork of a process that has imported the large libraries, which saves 5 s each.

`serve SOCKET` is that process. `run SOCKET ARGUMENTS` passes it a command line, and mirrors the fork's streams, signals
and exit code. Kindling itself is imported anew by each script.
"""

import gc
import importlib
import json
import multiprocessing
import os
import runpy
import signal
import socket
import sys
import threading
from contextlib import suppress
from pathlib import Path

LIBRARIES = ("lightning", "pandas", "hydra", "matplotlib.figure", "optuna", "sklearn.ensemble", "timm")
LIBRARIES += ("statsmodels.tsa.holtwinters", "torch.utils.tensorboard")
# Any other module starts in a new interpreter. The workers of joblib, for one, inherit file descriptors.
FORKED_MODULES = ("kindling", "pytest", "submitit.core._submit", "torch.distributed.run")
STREAMS = (0, 1, 2)


def serve_requests(address):
    listener = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    listener.bind(address)
    listener.listen()
    print(flush=True)  # Clients may connect from now on.
    for name in LIBRARIES:
        importlib.import_module(name)
    gc.freeze()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while True:
        connection, _ = listener.accept()
        if os.fork() == 0:
            listener.close()
            supervise_fork(connection)
        connection.close()


def supervise_fork(connection):
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    message, descriptors, *_ = socket.recv_fds(connection, 2**17, len(STREAMS))
    # Such a process runs its exit handlers, and skips the second that the libraries take to unload.
    process = multiprocessing.get_context("fork").Process(target=run_request, args=(json.loads(message), descriptors))
    process.start()

    def forward_signals():
        with suppress(ProcessLookupError):
            while number := connection.recv(8):
                os.kill(process.pid, int(number))
            process.kill()  # The client was killed.

    threading.Thread(target=forward_signals, daemon=True).start()
    try:
        process.join()
        connection.send(b"%d" % process.exitcode)
    finally:
        os._exit(0)


def run_request(request, descriptors):
    for descriptor, stream in zip(descriptors, STREAMS, strict=True):
        os.dup2(descriptor, stream)
        os.close(descriptor)
    os.chdir(request["directory"])
    os.environ.clear()
    os.environ.update(request["environment"])
    signal.signal(signal.SIGINT, signal.default_int_handler)
    sys.argv, sys.executable = request["arguments"], request["executable"]  # Lightning starts its ranks with both.
    search_path = filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))
    if sys.argv[0] == "-m":
        del sys.argv[0]
        sys.path[:0] = [request["directory"], *search_path]
        runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
    else:
        sys.path[:0] = [str(Path(sys.argv[0]).resolve().parent), *search_path]
        runpy.run_path(sys.argv[0], run_name="__main__")


def send_request(address, executable, *arguments):
    arguments = arguments[1:] if arguments[0] == "-u" else arguments
    if not (arguments[0].endswith(".py") or (arguments[0] == "-m" and arguments[1].startswith(FORKED_MODULES))):
        os.execv(sys.executable, [sys.executable, *arguments])
    request = {"arguments": arguments, "executable": executable}
    request |= {"directory": str(Path.cwd()), "environment": dict(os.environ)}
    connection = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    connection.connect(address)
    socket.send_fds(connection, [json.dumps(request).encode()], STREAMS)
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda number, _: connection.send(b"%d" % number))
    if (exit_code := int(connection.recv(8))) < 0:
        signal.signal(-exit_code, signal.SIG_DFL)
        signal.raise_signal(-exit_code)
    sys.exit(exit_code)


if __name__ == "__main__":
    if sys.argv[1] == "serve":
        serve_requests(sys.argv[2])
    else:
        send_request(*sys.argv[2:])
