"""Prints a hash of all that the bundle is built from. Builds differ from each other, so they can't be compared."""

import hashlib
from pathlib import Path

SOURCES = ("package.json", "package-lock.json", "tsconfig.json", "src/**/*.ts", "style/*.css", "schema/*.json")


def digest(folder: Path) -> str:
    total = hashlib.sha256()
    for path in sorted(path for pattern in SOURCES for path in folder.glob(pattern)):
        total.update(f"{path.relative_to(folder).as_posix()}\0{path.read_text(encoding='utf-8')}\0".encode())
    return total.hexdigest()


if __name__ == "__main__":
    print(digest(Path(__file__).parent))
