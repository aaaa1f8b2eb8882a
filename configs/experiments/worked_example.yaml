x: [1, 2, 3, 4, 5]
y: [50, 60, 80, 90, 110]
model:
  booster: {name: gbtree, order: 1}
  splitter: exact
  n_estimators: 2
  max_depth: 1
  learning_rate: 0.5
  reg_lambda: 0
  min_child_weight: 0
  max_step: 0
