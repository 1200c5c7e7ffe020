"""The benchmark: `python -m bench [part ...]` prints Markdown tables, with every answer checked.

- `parts/` has a module for each part. Its `main()` prints that part's tables.
- `peers/` has what gibbsjax is measured against: the code that a careful user would write.
- `tables.py` makes the data, `clock.py` is the one timer, and `race.py` times a JAX function
  beside its plain twin.
"""
