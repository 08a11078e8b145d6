"""One module for each job. Each has `rows(scale: int) -> Iterator[Row]`."""
