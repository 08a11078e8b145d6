"""The row types, and reading them from the release, a built repo or the demo set."""
