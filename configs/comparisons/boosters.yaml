# `make compare`: our boosters against each other. Each is tuned over the space of its own file in
# configs/sweeps/.
datasets: [concrete, diabetes, ames, credit, cells, breast_cancer, loans, hpc_jobs]
methods:
  gbtree: {model: {booster: gbtree}}
  dart: {model: {booster: dart}}
  random_forest: {model: {booster: random_forest}}
  adaboost: {model: {booster: adaboost}}
  gblinear: {model: {booster: gblinear}}
repeats: 3
trials: 12
folds: 1
