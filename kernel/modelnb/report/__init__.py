"""Makes things to share from a finished notebook: bundles, exports, pages and training data."""
