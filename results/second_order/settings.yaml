seeds: 8
datasets: [credit, cells, hpc_jobs]
as_arrays: true
model: {max_depth: 4, learning_rate: 0.1, reg_lambda: 0, min_child_weight: 0, max_step: 0,
  min_samples_leaf: 10}
rounds: 100
losses: [squared, absolute, pseudo_huber, logistic]
distances: [0.5, 1.0, 2.0, 3.0, 4.0, 6.0, 8.0]
leaf: {n_estimators: 1, learning_rate: 1, max_depth: 1}
tables: [concrete, diamonds, credit, cells, hpc_jobs]
additions:
  classic:
    booster: {name: gbtree, order: 1}
    splitter: exact
    min_samples_leaf: 1
  Hessian:
    booster: {name: gbtree, order: 2}
    min_child_weight: 1
  γ and λ: {reg_lambda: 1, gamma: 0.01}
  column sampling: {colsample_bytree: 0.8}
  histograms: {splitter: hist}
  missing direction: {}
stopping: {n_estimators: 500, early_stopping_rounds: 20, validation_fraction: 0.2}
timed_rows: 20000
timed_trees: 20
