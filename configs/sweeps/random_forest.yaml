dataset: hpc_jobs
model: {booster: random_forest, n_estimators: 200}
space:
  colsample_bynode: {low: 0.1, high: 1}
  min_samples_leaf: {low: 1, high: 20, log: true}
trials: 30
