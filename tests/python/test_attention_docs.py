"""The C example of docs/attention.md prints what its comment says."""

import os
import re
import subprocess
from pathlib import Path

ROOT = Path(__file__).parents[2]


def test_c_example(tmp_path):
    build = ROOT / os.environ.get("MOONFUSE_BUILD", "build")
    (source,) = re.findall(r"```c\n(.*?)```", (ROOT / "docs/attention.md").read_text(), re.DOTALL)
    program = tmp_path / "example"
    command = ["cc", "-Wall", "-Werror", "-xc", "-", f"-I{ROOT}/src", f"-L{build}", f"-Wl,-rpath,{build}"]
    subprocess.run([*command, "-lmoonfuse", "-o", program], input=source, text=True, check=True)
    printed = subprocess.check_output([program], text=True)
    assert f"/* {printed.strip()} */" in source
