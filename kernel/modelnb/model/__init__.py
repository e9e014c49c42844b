"""The language model: which one, and its streamed replies. Heavy libraries are imported on first use."""

from .client import Model
from .endpoint import Endpoint, choose_endpoint
from .items import Item, Message, Notice, Options, Progress, Reply, Restart, Token, ToolCall, Usage

__all__ = [
    "Endpoint",
    "Item",
    "Message",
    "Model",
    "Notice",
    "Options",
    "Progress",
    "Reply",
    "Restart",
    "Token",
    "ToolCall",
    "Usage",
    "choose_endpoint",
]
