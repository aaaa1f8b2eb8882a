seeds: 4
datasets: [diamonds, flights, concrete, credit]
more_sizes: {10000: 4, 50000: 3}
model: {n_estimators: 400, early_stopping_rounds: 20}
sweep:
  sampler: grid
  trials: 36
  folds: 1
  space:
    max_depth: [2, 4, 8]
    learning_rate: [0.03, 0.1, 0.3]
    subsample: [0.5, 1.0]
    colsample_bytree: [0.4, 1.0]
