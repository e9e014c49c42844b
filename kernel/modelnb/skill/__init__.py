"""The Agent Skill that teaches a coding agent the commands of a turn."""

from dataclasses import dataclass, field
from pathlib import Path

from modelnb import kept

# The specification wants the folder to have the skill's name.
NAME = "modelnb"


@dataclass(frozen=True)
class SkillResult:
    """The skill's `text`, and its `path` if it was installed."""

    text: str
    path: Path | None = None
    notes: list[str] = field(default_factory=list)


def skill(install: Path | None = None) -> SkillResult:
    """Return the skill. With `install`, also write it into that folder of skills, and keep a file that it displaces."""
    text = Path(__file__).with_name("SKILL.md").read_text(encoding="utf-8")
    if install is None:
        return SkillResult(text)
    folder = install.expanduser()
    path = (folder if folder.name == NAME else folder / NAME) / "SKILL.md"
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise kept.unsaved(path, error) from None
    return SkillResult(text, path, kept.Owner(path).save(path, text.encode()))
