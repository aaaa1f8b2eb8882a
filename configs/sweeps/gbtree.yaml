# A config with no `space` takes the `model` and `space` of its booster's file in this folder.
dataset: credit
model: {booster: gbtree, n_estimators: 2000, early_stopping_rounds: 50}
space:
  max_depth: {low: 2, high: 10}
  learning_rate: {low: 0.02, high: 0.3, log: true}
  subsample: {low: 0.5, high: 1}
  colsample_bytree: {low: 0.3, high: 1}
  min_child_weight: {low: 0.1, high: 30, log: true}
  reg_lambda: {low: 0.1, high: 30, log: true}
trials: 100
