dataset: cells
model: {booster: gblinear, n_estimators: 500, early_stopping_rounds: 20}
space:
  learning_rate: {low: 0.1, high: 1, log: true}
  reg_lambda: {low: 1e-6, high: 1, log: true} # against the mean loss, not the sum
  reg_alpha: {low: 1e-7, high: 1e-2, log: true}
trials: 40
