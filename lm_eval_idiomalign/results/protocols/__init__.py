"""One adapter for each protocol; `catalogue` lists the tasks."""
