"""What gibbsjax is measured against: the best code that a careful user would write."""
