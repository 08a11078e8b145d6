"""Which attention heads read the idiom and its gloss, and whether the answer depends on them."""
