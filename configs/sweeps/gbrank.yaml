dataset: synthetic_ranking # or {path: train.svm}, a LibSVM file with qid:
model: {booster: gbrank, n_estimators: 300, early_stopping_rounds: 30}
space:
  max_depth: {low: 2, high: 8}
  learning_rate: {low: 0.1, high: 2, log: true}
  booster.tau: {low: 0.05, high: 2, log: true}
metric: {name: ndcg, k: 10}
folds: 3
trials: 30
