"""What pytest and IPython load."""
