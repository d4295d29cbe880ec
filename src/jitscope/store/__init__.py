"""Turns logs into a capture, and keeps captures in SQLite files."""
