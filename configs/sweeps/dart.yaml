# Dropping trees makes the validation curve jump about, so the rounds are searched, not stopped.
dataset: credit
model: {booster: dart}
space:
  n_estimators: {low: 50, high: 400, log: true}
  max_depth: {low: 2, high: 8}
  learning_rate: {low: 0.05, high: 0.5, log: true}
  colsample_bytree: {low: 0.3, high: 1}
  booster.rate_drop: {low: 0.01, high: 0.3, log: true}
  booster.skip_drop: {low: 0, high: 0.9}
trials: 60
