"""Running the variants of a model's study, and those of a site's."""
