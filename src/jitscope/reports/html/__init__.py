"""The HTML page, and the smaller HTML that notebooks show."""
