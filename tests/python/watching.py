"""Runs `moonfuse watch` in the background."""

import contextlib
import signal
import subprocess
import threading


@contextlib.contextmanager
def watching(command, ending=signal.SIGTERM, **options):
    """Yields its output, stderr included. A read that would hang ends instead, and the signal must end it cleanly."""
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, text=True, **{"stderr": subprocess.STDOUT, **options}
    ) as it:
        guard = threading.Timer(100, it.kill)
        guard.start()
        try:
            yield it.stdout
        finally:
            it.send_signal(ending)
            status = it.wait()
            guard.cancel()
        assert status == 0


def read_until(output, text):
    """The lines up to and including the first that holds the text."""
    said = ""
    while text not in said:
        line = output.readline()
        assert line, f"it ended without {text!r}:\n{said}"
        said += line
    return said
