seeds: 40
datasets:
- {name: moons, noise: 0.3, train_rows: 480}
- {name: diamonds, test_rows: 3900}
- {name: flights, test_rows: 5000}
- loans
- concrete
- diabetes
- credit
- breast_cancer
more_sizes: {10000: 6, 50000: 4}
model:
  booster: {name: gbtree, order: 1}
  splitter: exact
  max_depth: 3
  learning_rate: 0.1
  reg_lambda: 0
  min_child_weight: 0
  max_step: 0
  n_estimators: 400
moons: {name: moons, noise: 0.3, train_rows: 480, test_rows: 320}
rates: [0.05, 0.1]
stopping: {validation_fraction: 0.1, early_stopping_rounds: 10}
stopping_seeds: 10
most_trees: 1200
