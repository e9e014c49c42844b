"""What any part of the program may tell the user while it works."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Notice:
    """Something that the user should hear, such as a retry or a download."""

    text: str
    # An observation says the same to the turn's author, so a door whose user is the author leaves this out.
    is_told_to_author: bool = False


@dataclass(frozen=True)
class Progress:
    """How far a download or a conversion has come, in bytes."""

    label: str
    done: int
    total: int
