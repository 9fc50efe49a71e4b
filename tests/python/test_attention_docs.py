"""The C example of docs/attention.md prints what its comment says."""

import re
import subprocess


def test_c_example(root, build, tmp_path):
    (source,) = re.findall(r"```c\n(.*?)```", (root / "docs/attention.md").read_text(), re.DOTALL)
    program = tmp_path / "example"
    command = ["cc", "-Wall", "-Werror", "-xc", "-", f"-I{root}/src", f"-L{build}", f"-Wl,-rpath,{build}"]
    subprocess.run([*command, "-lmoonfuse", "-o", program], input=source, text=True, check=True)
    printed = subprocess.check_output([program], text=True)
    assert f"/* {printed.strip()} */" in source
