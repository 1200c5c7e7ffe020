"""Tables, printed a row at a time."""

from statistics import geometric_mean


def print_row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_header(title, *cells):
    print(f"\n## {title}\n")
    print_row(*cells)
    print_row(*["---"] * len(cells))


def figure(number):
    """Two significant digits, without an exponent."""
    return f"{float(f'{number:.2g}'):,g}"


def mean_and_worst(ratios, worst=min):
    """The geometric mean of some ratios, with the worst in brackets."""
    ratios = list(ratios)
    return f"{figure(geometric_mean(ratios))} ({figure(worst(ratios))})" if ratios else ""
