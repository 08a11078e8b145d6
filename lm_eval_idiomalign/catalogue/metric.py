"""A metric's description, and how pages show its values."""

from typing import NamedTuple


class Metric(NamedTuple):
    about: str
    higher_is_better: bool = True
    is_difference: bool = False
    scale: int = 100
    """Pages show the value times this."""
    decimals: int = 1
    highest: float = 1


REFUSED = Metric("Prompts that the provider's filter turned down. They count as invalid or empty too.", False)
