"""Maximum likelihood from rows with gaps, by expectation and maximisation (EM)."""
