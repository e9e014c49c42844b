"""Snapshots of the folders that code writes in directly, so that its changes can be undone and displace nothing."""
