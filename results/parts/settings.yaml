seeds: 4
datasets: [ames, cells, concrete, credit, diamonds, digits, flights, hpc_jobs]
train_rows: 4000
parts:
  uniform 30%:
    kind: row sampler
    model: {subsample: 0.3}
  goss 30%:
    kind: row sampler
    model: {row_sampler: goss, subsample: 0.3}
  mvs 30%:
    kind: row sampler
    model: {row_sampler: mvs, subsample: 0.3}
  bayesian:
    kind: row sampler
    model: {row_sampler: bayesian}
  symmetric trees:
    kind: tree
    model: {grow_policy: symmetric}
  random cuts:
    kind: tree
    model: {splitter: random}
  linear leaves:
    kind: tree
    model: {leaf_model: linear}
  multi-output trees:
    kind: tree
    model: {multi_strategy: multi_output_tree}
    only: [digits, hpc_jobs]
  target statistics:
    kind: encoder
    model:
      encoders: [target_statistics]
    only: [ames, flights]
  crosses:
    kind: encoder
    model:
      encoders: [crosses]
  projections:
    kind: encoder
    model:
      encoders: [projections]
stopping: {n_estimators: 1000, early_stopping_rounds: 20, validation_fraction: 0.2}
timed_rounds: 100
