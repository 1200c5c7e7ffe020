"""What one column holds: numbers, dates or labels."""
