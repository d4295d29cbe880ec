"""The vocabulary that recording and reporting share."""
