"""config/variants.yaml, read into validated Study, Variant and Target records."""

DEFAULT_PATH = "config/variants.yaml"
