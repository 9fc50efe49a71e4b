"""Fixtures for all the Python tests: the built command, and the larger set of cases where there is one."""

import os
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent


def pytest_collection_modifyitems(items):
    """Marks the tests that load our libraries into Python, which a sanitized build cannot serve."""
    for item in items:
        if "plugin" in item.fixturenames:
            item.add_marker(pytest.mark.in_process)


@pytest.fixture(scope="session")
def root():
    return ROOT


@pytest.fixture(scope="session")
def build():
    """The folder that make built into; MOONFUSE_BUILD names another, such as the sanitizers'."""
    return ROOT / os.environ.get("MOONFUSE_BUILD", "build")


@pytest.fixture(scope="session")
def moonfuse(build):
    """Runs the command and insists on its exit status: moonfuse("rewrite", path, status=2).stderr."""

    def run(*arguments, status=0, **options):
        done = subprocess.run(
            [build / "moonfuse", *map(str, arguments)],
            **{"capture_output": True, "text": True, "errors": "replace", "timeout": 120, **options},
        )
        assert status is None or done.returncode == status, f"{done.stdout}\n{done.stderr}"
        return done

    return run


@pytest.fixture(scope="session")
def cases():
    """The further cases that are kept outside the repository. They may be absent, unless they were named."""
    folder = Path(os.environ.get("MOONFUSE_CASES", ROOT.parent / "shared" / "cases"))
    if not folder.is_dir():
        assert "MOONFUSE_CASES" not in os.environ, f"{folder} is no folder"
        pytest.skip(f"no cases in {folder}")
    return folder


@pytest.fixture(scope="session")
def plugin(build):
    """The path of the onnxruntime plugin. A build may lack it, but not in CI."""
    library = build / "libmoonfuse_ort.so"
    if not library.exists() and not os.environ.get("CI"):
        pytest.skip("the plugin was not built, for want of onnxruntime's header")
    return str(library)


@pytest.fixture(scope="session")
def resave(moonfuse):
    """Loads a model and saves it, with no rules: resave(source, target, status=2).stderr."""
    return lambda source, target, **options: moonfuse(
        "rewrite", source, "-o", target, "--no-builtin", **options
    )


@pytest.fixture
def busy_threads():
    """Opens an onnxruntime session while pinned to one processor, and counts the threads that its runs use."""
    allowed = os.sched_getaffinity(0)
    if len(allowed) < 2:
        pytest.skip("there is only one processor")

    def nanoseconds_by_thread():
        return {
            t.name: int((t / "schedstat").read_text().split()[0]) for t in Path("/proc/self/task").iterdir()
        }

    def count(open_session, feed):
        os.sched_setaffinity(0, {min(allowed)})
        try:
            session = open_session()
        finally:
            for thread in os.listdir("/proc/self/task"):
                os.sched_setaffinity(int(thread), allowed)
        session.run(None, feed)
        before = nanoseconds_by_thread()
        for _ in range(20):
            session.run(None, feed)
        spent = [now - before.get(thread, 0) for thread, now in nanoseconds_by_thread().items()]
        return sum(nanoseconds > sum(spent) / 20 for nanoseconds in spent)

    return count


@pytest.fixture(scope="session")
def provider(plugin):
    """The path of the execution provider, which is built with the plugin."""
    return str(Path(plugin).with_name("libmoonfuse_provider.so"))
