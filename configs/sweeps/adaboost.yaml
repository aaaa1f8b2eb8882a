dataset: cells
model: {booster: adaboost, n_estimators: 500, early_stopping_rounds: 50}
space:
  max_depth: {low: 1, high: 8}
  learning_rate: {low: 0.05, high: 1.5, log: true}
metric: error
trials: 40
