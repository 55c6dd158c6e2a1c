"""Training a draft on the user's recordings, as the target labels them."""
