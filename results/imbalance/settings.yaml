seeds: 10
datasets:
- loans
- credit
- {name: synthetic_binary, label: generated}
train_rows: 4000
test_rows: 3000
model: {n_estimators: 100, max_depth: 3}
rare_share: 0.05
relabelled: 0.45
