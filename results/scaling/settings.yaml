seeds: 3
base: {rows: 20000, features: 20, trees: 40, depth: 6}
sizes:
  rows: [10000, 40000, 160000]
  trees: [25, 100, 400]
  leaves: [8, 32, 128]
  features: [10, 40, 160]
  depth: [2, 4, 8]
parallel:
  small table:
    rows: 2000
    model: {n_estimators: 100}
  large table:
    rows: 200000
    model: {n_estimators: 20}
  forest:
    rows: 5000
    model: {booster: random_forest, n_estimators: 20}
streamed_rows: 1000000
