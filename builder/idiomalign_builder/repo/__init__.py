"""A dataset repo: what it holds, and writing and publishing it."""
