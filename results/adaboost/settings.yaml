seeds: 10
datasets: [moons, credit, cells, breast_cancer]
test_rows: 1000
model: {booster: adaboost}
stagewise_rounds: 20
rounds: 100
depths: [1, 3, 6]
