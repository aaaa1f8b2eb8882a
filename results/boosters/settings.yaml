seeds: 5
datasets: [ames, breast_cancer, cells, concrete, credit, diabetes, diamonds, digits,
  flights, hpc_jobs, loans]
test_rows: 1000
methods:
  gbtree:
  - {max_depth: 3, n_estimators: 300, early_stopping_rounds: 20}
  - {max_depth: 6, n_estimators: 300, early_stopping_rounds: 20}
  dart:
  - booster: {name: dart, rate_drop: 0.1, skip_drop: 0.5}
    max_depth: 3
    learning_rate: 0.3
    n_estimators: 300
    early_stopping_rounds: 20
  - booster: {name: dart, rate_drop: 0.1, skip_drop: 0.5}
    max_depth: 6
    learning_rate: 0.3
    n_estimators: 300
    early_stopping_rounds: 20
  gblinear:
  - {booster: gblinear, reg_lambda: 0.001, n_estimators: 300, early_stopping_rounds: 20}
  - {booster: gblinear, reg_lambda: 0.03, n_estimators: 300, early_stopping_rounds: 20}
  stumps:
  - {max_depth: 1, learning_rate: 0.3, n_estimators: 300, early_stopping_rounds: 20}
  forest:
  - {booster: random_forest, n_estimators: 100}
problems:
- {name: linear, label: small linear, train_rows: 80}
- {name: synthetic_regression, label: interactions, columns: 10}
- {name: bag_of_words, columns: 2000}
extrapolation_spread: 3.0
