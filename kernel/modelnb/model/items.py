"""What goes to a model, and what comes back."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Message:
    role: str
    content: str


@dataclass(frozen=True)
class Usage:
    """Tokens as the server reported them; `calls` counts requests, failed ones too."""

    prompt_tokens: int = 0
    completion_tokens: int = 0
    total_tokens: int = 0
    calls: int = 0

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            self.prompt_tokens + other.prompt_tokens,
            self.completion_tokens + other.completion_tokens,
            self.total_tokens + other.total_tokens,
            self.calls + other.calls,
        )


@dataclass(frozen=True)
class Token:
    text: str


@dataclass(frozen=True)
class Notice:
    """Something the user should hear, such as a retry or a download."""

    text: str


@dataclass(frozen=True)
class Progress:
    """`done` and `total` are bytes."""

    label: str
    done: int
    total: int


@dataclass(frozen=True)
class Restart:
    """The tokens so far are void: the request is made again."""


@dataclass(frozen=True)
class Reply:
    """The last item. Its text is that of all the tokens since the last Restart."""

    text: str
    finish_reason: str


Item = Token | Notice | Progress | Restart | Reply
