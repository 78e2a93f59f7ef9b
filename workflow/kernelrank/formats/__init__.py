"""The records that are stored: measurements, profiles, summaries, recordings and histories."""
