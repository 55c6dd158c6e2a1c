"""Worked examples of a user's own draft. See docs/drafts.md."""
