dataset: synthetic_ranking # or {path: train.svm}, a LibSVM file with qid:
model: {booster: gbrank, n_estimators: 300, early_stopping_rounds: 30}
space:
  max_depth: {low: 2, high: 8}
  learning_rate: {low: 1, high: 8, log: true} # trees are averaged, so rates start at 1
  subsample: {low: 0.5, high: 1}
  min_samples_leaf: {low: 1, high: 50, log: true}
metric: {name: ndcg, k: 10}
folds: 3
trials: 30
