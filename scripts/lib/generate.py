"""Writes every generated file, or with --check names those that are out of date."""

import re
import sys
from pathlib import Path

from scripts.lib import generate_deploy, generate_reference

REPO = Path(__file__).resolve().parents[2]


def expected() -> dict[Path, str]:
    files = {REPO / "deploy" / name: text for name, text in generate_deploy.files().items()}
    for name, table in generate_reference.sections().items():
        page = REPO / "docs" / name
        before, after = re.split(r"(?s)(?<=<!-- scripts/generate -->\n).*(?=<!-- end -->)", page.read_text())
        files[page] = before + table + after
    return files


def stale() -> dict[Path, str | None]:
    """The right text of each file that lacks it, or None for a file that should not exist."""
    files = expected()
    wrong = {path: text for path, text in files.items() if not path.exists() or path.read_text() != text}
    return wrong | {
        path: None for path in (REPO / "deploy").rglob("*") if path.is_file() and path not in files
    }


def main() -> int:
    check, changes = "--check" in sys.argv, stale()
    for path, text in changes.items():
        print(f"{'out of date' if check else 'updated'}: {path.relative_to(REPO)}")
        if not check and text is None:
            path.unlink()
        elif not check:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)
    return int(check and bool(changes))


if __name__ == "__main__":
    sys.exit(main())
