"""Has make build the package's native files. All else about the package is in pyproject.toml."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext


class BuildWithMake(build_ext):
    def run(self) -> None:
        # A warning from a compiler that we have not met should not stop an install.
        settings = ["BUILD=build", "WARNINGS=-Wall", f"PYTHON={sys.executable}"]
        if subprocess.run(["make", "python", *settings], check=False).returncode:
            sys.exit(
                "moonfuse did not build. In a checkout, `make setup` installs the libraries that it needs."
            )
        package = Path(self.get_ext_fullpath("moonfuse._native")).parent
        package.mkdir(parents=True, exist_ok=True)
        built = Path("build/python/moonfuse")
        for file in [built / "moonfuse", built / "NOTICES.txt", *built.glob("*.so")]:
            shutil.copy(file, package)


setup(
    version=re.findall(r'#define MF_VERSION "(.*)"', Path("src/moonfuse/basics.h").read_text())[0],
    ext_modules=[Extension("moonfuse._native", sources=[], py_limited_api=True)],
    cmdclass={"build_ext": BuildWithMake},
    options={"bdist_wheel": {"py_limited_api": "cp311"}, "build": {"build_base": "build/setuptools"}},
)
