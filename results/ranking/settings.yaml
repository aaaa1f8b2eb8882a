seeds: 10
datasets:
- {name: synthetic_ranking, columns: 12, query_size: 20}
train_rows: 4000
test_rows: 4000
model: {n_estimators: 150, max_depth: 5}
methods:
  pointwise:
  - {loss: squared, learning_rate: 0.05}
  - {loss: squared, learning_rate: 0.15}
  - {loss: squared, learning_rate: 0.05, max_depth: 10}
  GBRank:
  - {booster: gbrank, learning_rate: 1}
  - {booster: gbrank, learning_rate: 3}
  - {booster: gbrank, learning_rate: 2, max_depth: 10}
  pairwise:
  - {loss: pairwise, learning_rate: 0.05}
  - {loss: pairwise, learning_rate: 0.15}
  - {loss: pairwise, learning_rate: 0.05, max_depth: 10}
  LambdaMART:
  - {loss: lambdamart, learning_rate: 0.05}
  - {loss: lambdamart, learning_rate: 0.15}
  - {loss: lambdamart, learning_rate: 0.05, max_depth: 10}
