"""What any part of the program may tell the user while it works."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Notice:
    """Something that the user should hear, such as a retry or a download."""

    text: str


@dataclass(frozen=True)
class Progress:
    """How far a download or a conversion has come, in bytes."""

    label: str
    done: int
    total: int
