# gbtree and auto against the peers on the twelve built-in tables. Needs the `peers` extra.
# CatBoost takes most of the time. For a first look, give `--trials 5`: what is done is kept.
datasets: # slowest first, so that no worker is left alone with it at the end
  [leaves, digits, ames, cells, hpc_jobs, loans, flights, diamonds, credit, concrete,
   breast_cancer, diabetes]
max_rows: 10000 # cuts only flights and diamonds
repeats: 3
trials: 30
folds: 1

# Every tuned library gets the same rounds, patience and rates, and trees of up to 128 leaves. It
# searches its own way of sizing trees, sampling and regularising.
methods:
  gbtree:
    tuning: &rounds {n_estimators: 500, early_stopping_rounds: 20}
    space: &depthwise
      learning_rate: &rate {low: 0.05, high: 0.3, log: true}
      max_depth: {low: 2, high: 7}
      min_child_weight: {low: 0.1, high: 10, log: true}
      reg_lambda: &penalty {low: 0.1, high: 10, log: true}
      subsample: &rows {low: 0.6, high: 1}
      colsample_bytree: &columns {low: 0.3, high: 1}
  xgboost:
    library: xgboost
    tuning: *rounds
    space: *depthwise
  lightgbm:
    library: lightgbm
    tuning: *rounds
    space:
      learning_rate: *rate
      max_leaves: &leaves {low: 4, high: 128, log: true}
      min_samples_leaf: &leaf_rows {low: 2, high: 50, log: true}
      reg_lambda: *penalty
      subsample: *rows
      colsample_bytree: *columns
  catboost:
    library: catboost
    tuning: *rounds
    space:
      learning_rate: *rate
      max_depth: {low: 3, high: 7} # symmetric trees need more depth
      reg_lambda: *penalty
      colsample_bylevel: *columns # rows are left to its own weighted sampling
  sklearn:
    library: sklearn
    tuning: *rounds
    space:
      learning_rate: *rate
      max_leaves: *leaves
      min_samples_leaf: *leaf_rows
      reg_lambda: *penalty
      colsample_bynode: *columns # it has no row sampling

  # These choose their own rounds and are not tuned. They also stand beside the tuned ones.
  auto-1: {model: {booster: {name: auto, effort: 1}}, space: {}}
  auto-3: {model: {booster: {name: auto, effort: 3}}, space: {}}
  chimeraboost: {library: chimeraboost, space: {}}
