"""Where tools come from. Each module has `load(config, limits)`, and runs only in a tool process.

`config` is the module's table of the user's config.toml, unchecked.
"""
