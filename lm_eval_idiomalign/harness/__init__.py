"""The only package that imports lm_eval."""
