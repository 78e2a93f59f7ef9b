"""A summary to HTML, markdown, charts, CSV and the terminal."""
