seeds: 40
datasets:
- {name: moons, noise: 0.3}
train_rows: 400
model:
  booster: {name: gbtree, order: 1}
  splitter: exact
  max_depth: 3
  learning_rate: 0.1
  reg_lambda: 0
  min_child_weight: 0
  max_step: 0
tree: {n_estimators: 1, learning_rate: 1, max_depth: 10}
ensemble: {n_estimators: 60}
grid_step: 0.035
