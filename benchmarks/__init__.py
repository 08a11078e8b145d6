"""Times the product against what a user could do without it. Run `python -m benchmarks`."""
