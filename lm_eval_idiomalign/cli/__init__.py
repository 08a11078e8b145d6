"""The `idiomalign` command. Its modules import late, so that `--help` is quick."""
