"""G-IdiomAlign and LoTbench for lm-evaluation-harness."""

__version__ = "0.1.0"
