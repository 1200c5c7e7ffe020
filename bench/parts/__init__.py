"""One module for each part of the benchmark. Its `main()` prints Markdown tables."""
