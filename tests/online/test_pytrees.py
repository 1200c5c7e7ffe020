"""JAX must never mistake one of our classes for another."""

from itertools import combinations

import jax
import numpy as np

from gibbsjax import online
from gibbsjax.learning.objectives import LogLoss, Pinball, Quadratic, SquaredError

X = np.zeros(2, np.float32)
ONE_OF_EACH = [
    online.hedge(1.0),
    online.fixed_share(1.0, 0.1),
    online.adahedge(),
    online.boa(),
    online.ml_poly(),
    Quadratic(X, X),
    LogLoss(X, X),
    SquaredError(X, X),
    Pinball(X, X, X),
]


def test_no_two_classes_share_a_tree_structure():
    structures = map(jax.tree.structure, ONE_OF_EACH)
    assert [(a, b) for a, b in combinations(structures, 2) if a == b] == []


def test_jit_never_runs_one_rule_for_another():
    """Equal structures are confused only when their hashes collide, hence the many shapes."""
    rules = {"a": online.adahedge(), "bb": online.boa(), "ccc": online.ml_poly()}
    names = {type(rule): name for name, rule in rules.items()}
    for size in range(100):
        named = jax.jit(lambda rule, _: {names[type(rule)]: None})
        for name, rule in rules.items():
            assert list(named.eval_shape(rule, np.zeros(size))) == [name]


def test_a_rules_parameters_are_its_named_leaves():
    leaves, structure = jax.tree.flatten_with_path(online.fixed_share(2.0, 0.25))
    assert {jax.tree_util.keystr(path): leaf for path, leaf in leaves} == {
        ".eta": 2,
        ".alpha": 0.25,
    }
    assert structure.unflatten([3.0, 0.5]) == online.fixed_share(3.0, 0.5)
