# `make compare`: our boosters against each other. Each is tuned over the space of its own file in
# configs/sweeps/.
datasets: [ames, loans, hpc_jobs, cells, credit, diamonds, concrete, breast_cancer, diabetes]
max_rows: 5000 # cuts loans and diamonds
methods:
  gbtree: {model: {booster: gbtree}}
  dart: {model: {booster: dart}}
  random_forest: {model: {booster: random_forest}}
  adaboost: {model: {booster: adaboost}}
  gblinear: {model: {booster: gblinear}}
repeats: 3
trials: 10
folds: 1
