seeds: 10
more_sizes: {10000: 6, 50000: 4}
datasets:
  [{name: moons, noise: 0.3, train_rows: 400, test_rows: 1000}, {name: diamonds, test_rows: 3900},
   {name: flights, test_rows: 5000}, loans, concrete, diabetes, credit, breast_cancer]
model:
  booster: {name: gbtree, order: 1}
  splitter: exact
  max_depth: 3
  learning_rate: 0.1
  reg_lambda: 0
  min_child_weight: 0
  max_step: 0
rates: [0.01, 0.1, 0.3, 1.0]
reach: 150
most_trees: 1500
curve_rounds: 100

quick:
  seeds: 2
  datasets: [{name: moons, noise: 0.3, train_rows: 400}, credit]
  train_rows: 400
  more_sizes: {1500: 2}
  most_trees: 300
