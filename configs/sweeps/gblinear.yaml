dataset: cells
model: {booster: gblinear, n_estimators: 500, early_stopping_rounds: 20}
space:
  learning_rate: {low: 0.1, high: 1, log: true}
  reg_lambda: {low: 1e-3, high: 100, log: true}
  reg_alpha: {low: 1e-3, high: 10, log: true}
trials: 40
