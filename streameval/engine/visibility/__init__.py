"""Which cameras see which points."""
