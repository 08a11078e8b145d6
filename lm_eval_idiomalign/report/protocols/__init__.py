"""What the pages show of each protocol: its part of a report, and its baselines."""
