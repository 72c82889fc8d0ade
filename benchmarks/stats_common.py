"""What the statistical benchmarks share."""

import argparse

import numpy as np


def parser(description):
    arguments = argparse.ArgumentParser(description=description)
    arguments.add_argument("--quick", action="store_true", help="a small size, for a smoke test")
    return arguments


def print_table(columns, rows):
    print(f"| {' | '.join(columns)} |\n|{'---|' * len(columns)}")
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)
    print()


def span(values, spec):
    low, high = format(min(values), spec), format(max(values), spec)
    return low if low == high else f"{low} to {high}"


def table_kappa(table, weights=None):
    """Kappa of a confusion table, or of a stack of them, from the textbook formula."""
    table = table / table.sum(axis=(-2, -1), keepdims=True)
    weights = 1 - np.eye(table.shape[-1]) if weights is None else weights
    chance = table.sum(axis=-1, keepdims=True) * table.sum(axis=-2, keepdims=True)
    return 1 - (weights * table).sum(axis=(-2, -1)) / (weights * chance).sum(axis=(-2, -1))
