"""What fetch_conda.sh runs: unpacks the newest package that fits each spec.

Usage: fetch_conda.py FOLDER SPEC...
"""

import asyncio
import sys
import tempfile
from pathlib import Path

import rattler


async def fetch(folder: Path, specs: list[str]) -> None:
    with tempfile.TemporaryDirectory() as cache:
        gateway = rattler.Gateway(cache_dir=Path(cache))
        chosen = []
        for spec in specs:
            listed = await gateway.query(
                ["conda-forge"], [rattler.Platform.current(), "noarch"], [spec], recursive=False
            )
            records = [record for platform in listed for record in platform]
            if not records:
                sys.exit(f"conda-forge has no {spec}")
            chosen.append(max(records, key=lambda record: (record.version, record.build_number)))
        await rattler.install(chosen, folder, cache_dir=Path(cache), show_progress=False)


if __name__ == "__main__":
    asyncio.run(fetch(Path(sys.argv[1]).resolve(), sys.argv[2:]))
