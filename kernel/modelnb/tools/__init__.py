"""Host tools: work that the host does for notebook code, which has no network and no password itself."""
