"""The user's settings and grants. Nothing here is ever read from a notebook or its folder."""

from modelnb.user_folders import cache_folder, config_file, state_folder

from .grants import Grants, grants_for
from .settings import Settings, load_settings
