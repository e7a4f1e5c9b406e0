"""A package that pyproject.toml does not list would silently be missing from the wheel."""

import sys
import zipfile
from pathlib import Path

FOLDERS = (
    "app",
    "calibration",
    "core",
    "formats",
    "instrument",
    "reconstruction",
    "scanpatterns",
    "sim",
)

in_tree = {
    f"pimae/{path.as_posix().removeprefix('app/')}"
    for folder in FOLDERS
    for path in Path(folder).rglob("*")
    if path.is_file() and "__pycache__" not in path.parts
}
in_wheel = {name for name in zipfile.ZipFile(sys.argv[1]).namelist() if ".dist-info/" not in name}
if in_tree != in_wheel:
    sys.exit(f"the wheel and the tree differ in: {sorted(in_tree ^ in_wheel)}")
print(f"the wheel holds all {len(in_tree)} files")
