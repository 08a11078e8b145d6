"""What a task is. Each one is defined in its protocol's folder, and `registry` finds it by name."""
