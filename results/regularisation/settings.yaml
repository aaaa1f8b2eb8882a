seeds: 6
datasets: [concrete, diabetes, diamonds, credit]
test_rows: 1000
model: {n_estimators: 100, max_depth: 8, learning_rate: 0.3, reg_lambda: 0, min_child_weight: 1,
  max_step: 0}
remedies:
  penalty:
    γ:
    - {gamma: 0.01}
    - {gamma: 0.1}
    - {gamma: 1}
    λ:
    - {reg_lambda: 1}
    - {reg_lambda: 10}
    - {reg_lambda: 100}
    α:
    - {reg_alpha: 0.1}
    - {reg_alpha: 1}
    - {reg_alpha: 5}
    shrinkage:
    - {learning_rate: 0.1}
    - {learning_rate: 0.05}
    - {learning_rate: 0.025}
    sampling:
    - {subsample: 0.7}
    - {colsample_bynode: 0.4}
    - {subsample: 0.7, colsample_bynode: 0.4}
    dropout:
    - booster: {name: dart, rate_drop: 0.03}
    - booster: {name: dart, rate_drop: 0.1}
    - booster: {name: dart, rate_drop: 0.3}
    early stopping:
    - {early_stopping_rounds: 10, validation_fraction: 0.15}
  stopping:
    depth:
    - {max_depth: 1}
    - {max_depth: 2}
    - {max_depth: 4}
    leaves:
    - {max_leaves: 3, grow_policy: lossguide}
    - {max_leaves: 6, grow_policy: lossguide}
    - {max_leaves: 16, grow_policy: lossguide}
    leaf size:
    - {min_samples_leaf: 5}
    - {min_samples_leaf: 20}
    - {min_samples_leaf: 60}
    pre-pruning:
    - {gamma: 0.01, prune: pre}
    - {gamma: 0.1, prune: pre}
    - {gamma: 1, prune: pre}
    post-pruning:
    - {gamma: 0.01, prune: post}
    - {gamma: 0.1, prune: post}
    - {gamma: 1, prune: post}
  shape:
    depth-wise:
    - {max_leaves: 16, max_depth: 4}
    best-first:
    - {max_leaves: 16, max_depth: 0, grow_policy: lossguide}
    best-first to depth 5:
    - {max_leaves: 16, max_depth: 5, grow_policy: lossguide}
    best-first with 20 rows a leaf:
    - {max_leaves: 16, max_depth: 0, grow_policy: lossguide, min_samples_leaf: 20}
