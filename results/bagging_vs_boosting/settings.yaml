seeds: 6
datasets: [credit, cells, breast_cancer]
train_rows: 800
test_rows: 1000
methods:
  deep tree:
    booster: {name: random_forest, bootstrap: false}
    n_estimators: 1
    colsample_bynode: 1
  shallow tree:
    booster: {name: random_forest, bootstrap: false}
    n_estimators: 1
    colsample_bynode: 1
    max_depth: 3
  bagging: {booster: random_forest, n_estimators: 100, colsample_bynode: 1}
  forest: {booster: random_forest, n_estimators: 100}
  AdaBoost: {booster: adaboost, n_estimators: 100}
  gbtree: {n_estimators: 100, max_depth: 3}
classic:
  booster: {name: gbtree, order: 1}
  n_estimators: 100
  reg_lambda: 0
  min_child_weight: 0
  max_step: 0
draws: 5
draw_rows: 300
noise: 1.0
depths: [2, 4, 8, 0]
flipped: [0.0, 0.15, 0.3]
column_shares: [0.1, 0.3, 0.6, 1.0]
