"""Where our own files live."""

from pathlib import Path

import platformdirs


def config_file() -> Path:
    return platformdirs.user_config_path("modelnb") / "config.toml"


def cache_folder() -> Path:
    return platformdirs.user_cache_path("modelnb")


def state_folder() -> Path:
    return platformdirs.user_state_path("modelnb")
