"""Renders a recording. Nothing here measures or analyses."""
