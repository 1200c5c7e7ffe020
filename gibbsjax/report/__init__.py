"""The result of `weigh`: the record, its storage, and its text, HTML and plots."""
