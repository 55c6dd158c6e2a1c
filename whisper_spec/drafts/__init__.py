"""Sources of proposals. To add a kind, subclass `chain.DraftKind` in a file of its own, and list it here."""

# In each round, a row takes the proposal of the first that has one.
DRAFT_KINDS = (
    "whisper_spec.drafts.user:UserDrafts",
    "whisper_spec.drafts.text:HypothesisDrafts",
    "whisper_spec.drafts.text:TextDrafts",
    "whisper_spec.drafts.model:ModelDrafts",
)
