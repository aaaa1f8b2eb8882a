# A config with no `space` takes the `model` and `space` of its booster's file in this folder.
dataset: credit
model: {booster: gbtree, n_estimators: 2000, early_stopping_rounds: 50}
space:
  max_depth: {low: 2, high: 10}
  learning_rate: {low: 0.02, high: 0.3, log: true}
  subsample: {low: 0.5, high: 1}
  colsample_bytree: {low: 0.3, high: 1}
  # In rows. No one range of reg_lambda or min_child_weight suits all targets and weights.
  min_samples_leaf: {low: 1, high: 40, log: true}
trials: 100
