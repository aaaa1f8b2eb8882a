# A thousand trials with next to nothing to fit.
name: overhead
dataset: {path: data.parquet, target: target}
model: {n_estimators: 1, max_depth: 1}
space:
  reg_lambda: {low: 0.1, high: 10, log: true}
  learning_rate: {low: 0.01, high: 0.3, log: true}
  subsample: {low: 0.5, high: 1}
  colsample_bytree: {low: 0.5, high: 1}
metric: log_loss
folds: 3
sampler: tpe
trials: 1000
