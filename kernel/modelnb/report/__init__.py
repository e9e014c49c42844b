"""What is made from a finished notebook to share it: bundles, exports, pages and training data."""
