seeds: 3
datasets: [concrete, credit]
train_rows: 1500
model: {n_estimators: 400, early_stopping_rounds: 20}
sweep:
  sampler: grid
  trials: 81
  folds: 2
  space:
    max_depth: [2, 4, 8]
    learning_rate: [0.03, 0.1, 0.3]
    subsample: [0.5, 0.75, 1.0]
    colsample_bytree: [0.4, 0.7, 1.0]
