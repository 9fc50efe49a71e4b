"""The prompt of `moonfuse lua`, on a real terminal."""

import os
import pty
import select
import subprocess
import termios
import time

UP, CTRL_C = "\x1b[A", "\x03"


class Session:
    def __init__(self, build, home):
        self.terminal, inner = pty.openpty()
        environment = {**os.environ, "HOME": str(home), "TERM": "xterm", "LC_ALL": "C.UTF-8", "NO_COLOR": "1"}
        self.process = subprocess.Popen(
            ["setsid", "--ctty", "--wait", build / "moonfuse", "lua"],
            stdin=inner,
            stdout=inner,
            stderr=inner,
            env=environment,
        )
        os.close(inner)
        self.read_until("\n> ")

    def read_until(self, ending):
        said = b""
        while not said.endswith(ending.encode()):
            assert select.select([self.terminal], [], [], 60)[0], said
            said += os.read(self.terminal, 4096)
        return said.decode()

    def type(self, keys, until="\n> "):
        """The lines that follow the echo of the keys."""
        # The prompt shows just before the line editor takes over the echo.
        while termios.tcgetattr(self.terminal)[3] & termios.ECHO:
            assert self.process.poll() is None
            time.sleep(0.001)
        os.write(self.terminal, keys.encode())
        return self.read_until(until).split("\r\n")[1:-1]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        os.close(self.terminal)
        self.process.wait(60)


def test_shows_results_and_survives_errors(build, tmp_path):
    with Session(build, tmp_path) as session:
        assert session.type("{t = mf.tensor {1, 2}, 'é'}, nil\n") == ['{"é", t = int64[2] {1, 2}}\tnil']
        assert session.type("error 'mine'\n") == ["prompt:1: mine"]
        assert session.type("for i = 1, 2 do\n", until="\n>> ") == []
        assert session.type("print(i) end\n") == ["1", "2"]
        session.type("print(6 * 7) while true do end\n", until="42\r\n")
        os.write(session.terminal, CTRL_C.encode())
        assert "interrupted" in session.read_until("\n> ")


def test_keeps_history_between_sessions(build, tmp_path):
    with Session(build, tmp_path) as session:
        assert session.type("1 + 2\n") == ["3"]
    with Session(build, tmp_path) as session:
        assert session.type(UP + "\n") == ["3"]
