model:
  booster: {name: gbtree, order: 1}
  splitter: exact
  n_estimators: 2
  max_depth: 1
  learning_rate: 0.5
  reg_lambda: 0
  min_child_weight: 0
  max_step: 0
x: [1.0, 2.0, 3.0, 4.0, 5.0]
y: [50.0, 60.0, 80.0, 90.0, 110.0]
