"""The diversity report: its numbers, its advice, and its text and HTML."""
