"""Translating a Llama model's shape and tokenizer from the hub's JSON files to GGUF's metadata."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gguf

from modelnb.errors import UnavailableError


@dataclass(frozen=True)
class Llama:
    config: dict[str, Any]
    tokenizer: dict[str, Any]
    chat_template: str

    @property
    def heads(self) -> int:
        return int(self.config["num_attention_heads"])

    @property
    def key_heads(self) -> int:
        return int(self.config.get("num_key_value_heads") or self.heads)

    def describe_to(self, writer: gguf.GGUFWriter) -> None:
        self._add_shape(writer)
        self._add_tokens(writer)
        writer.add_chat_template(self.chat_template)

    def _add_shape(self, writer: gguf.GGUFWriter) -> None:
        config = self.config
        head_size = config.get("head_dim") or config["hidden_size"] // self.heads
        writer.add_vocab_size(config["vocab_size"])
        writer.add_context_length(config["max_position_embeddings"])
        writer.add_embedding_length(config["hidden_size"])
        writer.add_feed_forward_length(config["intermediate_size"])
        writer.add_block_count(config["num_hidden_layers"])
        writer.add_head_count(self.heads)
        writer.add_head_count_kv(self.key_heads)
        writer.add_key_length(head_size)
        writer.add_value_length(head_size)
        writer.add_rope_dimension_count(head_size)
        writer.add_rope_freq_base(float(_rope(config).get("rope_theta", config.get("rope_theta", 10_000))))
        writer.add_layer_norm_rms_eps(config["rms_norm_eps"])

    def _add_tokens(self, writer: gguf.GGUFWriter) -> None:
        model, kind = self.tokenizer["model"], gguf.TokenType
        known = {index: (text, kind.NORMAL) for text, index in model["vocab"].items()}
        for token in self.tokenizer.get("added_tokens", []):
            known[token["id"]] = (token["content"], kind.CONTROL if token["special"] else kind.USER_DEFINED)
        tokens = [known.get(index, (f"[PAD{index}]", kind.UNUSED)) for index in range(self.config["vocab_size"])]
        writer.add_tokenizer_model("gpt2")
        writer.add_tokenizer_pre("smollm")
        writer.add_token_list([text for text, _ in tokens])
        writer.add_token_types([kind for _, kind in tokens])
        writer.add_token_merges([pair if isinstance(pair, str) else " ".join(pair) for pair in model["merges"]])
        writer.add_bos_token_id(self.config["bos_token_id"])
        ends = self.config["eos_token_id"]
        writer.add_eos_token_id(ends[0] if isinstance(ends, list) else ends)
        writer.add_add_bos_token(False)


def read_llama(folder: Path, name: str) -> Llama:
    """Read a model's description, and refuse one that the converter would get silently wrong."""
    config, tokenizer = _read(folder / "config.json"), _read(folder / "tokenizer.json")
    template = _read(folder / "tokenizer_config.json").get("chat_template")
    if (separate := folder / "chat_template.jinja").exists():
        template = separate.read_text(encoding="utf-8")
    if config.get("model_type") != "llama" or config.get("quantization_config"):
        raise unconvertible(name, "its config.json does not describe a plain Llama model")
    if (_rope(config).get("rope_type") or _rope(config).get("type") or "default") != "default":
        raise unconvertible(name, "it scales its positions")
    if not _splits_like_smollm(tokenizer):
        raise unconvertible(name, "its tokenizer.json is not of SmolLM's kind")
    if not isinstance(template, str):
        raise unconvertible(name, "it has no chat template")
    return Llama(config, tokenizer, template)


def unconvertible(name: str, reason: str) -> UnavailableError:
    return UnavailableError(
        "model-weights",
        f"Can't convert {name}: {reason}. Name a GGUF file or repository of the model instead.",
    )


def _rope(config: dict[str, Any]) -> dict[str, Any]:
    return config.get("rope_scaling") or config.get("rope_parameters") or {}


def _splits_like_smollm(tokenizer: dict[str, Any]) -> bool:
    match tokenizer:
        case {
            "model": {"type": "BPE"},
            "pre_tokenizer": {"pretokenizers": [{"type": "Digits"}, {"type": "ByteLevel"}]},
        }:
            return True
    return False


def _read(path: Path) -> dict[str, Any]:
    try:
        value = json.loads(path.read_bytes())
    except (FileNotFoundError, ValueError):
        return {}
    return value if isinstance(value, dict) else {}
