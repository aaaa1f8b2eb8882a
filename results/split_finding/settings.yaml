seeds: 6
timing_seeds: 5
datasets: [concrete, diamonds, credit, breast_cancer]
model: {max_depth: 4}
stopping: {n_estimators: 300, early_stopping_rounds: 20, validation_fraction: 0.2}
splitters:
  quantile bins: {name: hist, bins: quantile}
  uniform bins: {name: hist, bins: uniform}
  approx: {name: approx}
bins: [4, 16, 64, 255]
tree:
  booster: {name: random_forest, bootstrap: false}
  n_estimators: 1
  colsample_bynode: 1
  splitter: exact
timed_rows: [20000, 80000, 320000]
timed_trees: 5
tiny_rows: 100
tiny_levels: 5
tiny_depths: [1, 2, 3, 4]
