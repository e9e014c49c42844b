"""What outlasts a turn, in plain files: the project's notes, and, if it is turned on, lessons and proved turns."""

import contextlib
import re
from pathlib import Path, PurePath

from modelnb.config import config_file
from modelnb.files import digest, start_of, write_atomically
from modelnb.sandbox import Project
from modelnb.text import clip_middle
from modelnb.turn.model_view import as_data

NOTES = "MODELNB.md"
LESSONS = "lessons.md"
MAX_LESSONS, MAX_TURNS = 200, 500
_MAX_FILE_BYTES = 200_000
_RECALLED_LESSONS, _RECALLED_TURNS, _LEAST_LIKENESS = 5, 2, 0.3


class Memory:
    """A project's notes, lessons and turns.

    Lessons and turns lie beside the user's config, where notebook code can neither read nor write.
    """

    def __init__(self, project: Project) -> None:
        self._project = project
        self.folder = config_file().parent / "memory" / f"{project.root.name[:40]}-{digest(str(project.root))[:8]}"

    def notes_files(self) -> list[Path]:
        """Return the places for notes: in the project's root, and beside the notebook."""
        return list(dict.fromkeys(folder / NOTES for folder in (self._project.root, self._project.folder)))

    def kept_files(self) -> list[Path]:
        return sorted(self.folder.glob("*.md"))

    def notes(self, limit: int) -> str:
        text = "\n\n".join(filter(None, map(_read, self.notes_files())))
        return text and f"The user's notes on this project:\n{clip_middle(text, limit)}"

    def recall(self, question: str, limit: int) -> str:
        """Return the lessons and proved turns that are most like the question."""
        lessons = sorted(self._lessons(), key=lambda line: _likeness(line, question))[-_RECALLED_LESSONS:]
        turns = [_read(path) for path in self.folder.glob("turn-*.md")]
        ranked = sorted(((_likeness(text.partition("\n")[0], question), text) for text in turns), reverse=True)
        similar = [clip_middle(text, limit) for score, text in ranked[:_RECALLED_TURNS] if score >= _LEAST_LIKENESS]
        parts = {
            "Lessons from earlier failures": "\n".join(lessons),
            "Similar questions, with proved code": "\n\n".join(similar),
        }
        return "\n\n".join(f"{title}:\n{as_data(text)}" for title, text in parts.items() if text)

    def keep_lesson(self, lesson: str) -> None:
        lines = list(dict.fromkeys([*self._lessons(), f"- {lesson}"]))
        self._write(LESSONS, "\n".join(lines[-MAX_LESSONS:]))

    def keep_turn(self, question: str, code: str) -> None:
        self._write(f"turn-{digest(question)[:8]}.md", f"# {' '.join(question.split())[:1000]}\n\n{code}")
        with contextlib.suppress(OSError):
            for old in sorted(self.folder.glob("turn-*.md"), key=lambda path: path.stat().st_mtime)[:-MAX_TURNS]:
                old.unlink()

    def _lessons(self) -> list[str]:
        return list(filter(str.strip, _read(self.folder / LESSONS).splitlines()))

    def _write(self, name: str, text: str) -> None:
        with contextlib.suppress(OSError):
            self.folder.mkdir(parents=True, exist_ok=True, mode=0o700)
            write_atomically(self.folder / name, f"{text}\n".encode(errors="replace"), 0o600)


def _read(path: Path) -> str:
    """Read a file, but follow no link: in a stranger's project it could lead to a secret."""
    return start_of(path.parent, PurePath(path.name), _MAX_FILE_BYTES).strip()


def _likeness(one: str, other: str) -> float:
    ours, theirs = (set(re.findall(r"\w{3,}", text.lower())) for text in (one, other))
    return len(ours & theirs) / (len(ours | theirs) or 1)
