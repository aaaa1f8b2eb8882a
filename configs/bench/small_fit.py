"""A new process that imports a library and fits a small table: small_fit.py MODULE CLASS"""

import sys
from importlib import import_module

import numpy as np

module, estimator = sys.argv[1:]
X = np.random.default_rng(0).standard_normal((1000, 20))
getattr(import_module(module), estimator)().fit(X, X[:, 0] * X[:, 1] > 0)
