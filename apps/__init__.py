"""Programs that run from a checkout. They are not in the wheel."""
