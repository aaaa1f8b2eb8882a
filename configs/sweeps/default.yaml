# `make sweep`: depth, learning rate, row sampling and column sampling on a real table.
name: credit
dataset: credit # or {path: my.csv, target: y}
model: {booster: gbtree, n_estimators: 2000, early_stopping_rounds: 50}
space:
  max_depth: {low: 2, high: 10}
  learning_rate: {low: 1e-2, high: 0.3, log: true}
  subsample: {low: 0.5, high: 1}
  colsample_bytree: {low: 0.3, high: 1}
metric: log_loss
folds: 5
test_size: 0.2
sampler: tpe # or random, grid
trials: 100
parallel: 8 # trials in flight; results depend on this, never on --workers
seed: 0
plugins: []
