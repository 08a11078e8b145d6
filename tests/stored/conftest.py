from tests.stored import stored, stored_020  # noqa: F401
