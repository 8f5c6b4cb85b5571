"""The released libraries that the benchmarks read."""

import subprocess
import sys
import zipfile
from pathlib import Path

WHEELS = {"timm": "1.0.32", "torchvision": "0.29.1", "monai": "1.6.2", "kornia": "0.9.2", "transformers": "5.27.1"}


def unpacked(name: str, downloads: Path, scratch: Path) -> Path:
    pattern = f"{name}-{WHEELS[name]}-*.whl"
    if not any(downloads.glob(pattern)):
        download = ["download", "-q", "--no-deps", "--only-binary", ":all:", "-d", downloads, f"{name}=={WHEELS[name]}"]
        subprocess.run([sys.executable, "-m", "pip", *download], check=True)
    zipfile.ZipFile(next(downloads.glob(pattern))).extractall(scratch / name)
    return scratch / name
