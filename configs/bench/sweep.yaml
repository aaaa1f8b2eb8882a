# 60 settings x 3 folds x 200 rounds. lightgbm_sweep.py reads the same file.
name: bench
dataset: {path: data.parquet, target: target}
model: {n_estimators: 200, reg_lambda: 1, min_child_weight: 1}
space:
  max_depth: [4, 5, 6, 7, 8]
  learning_rate: [0.03, 0.1, 0.3]
  subsample: [0.7, 1.0]
  colsample_bytree: [0.7, 1.0]
metric: log_loss
folds: 3
test_size: 0.2
sampler: grid
trials: 60
