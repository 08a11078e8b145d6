"""The task YAML, as a package so that an install can find it."""
