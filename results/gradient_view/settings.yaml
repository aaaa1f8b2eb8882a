{points: 61, reach: 3.0, step: 1.0e-05}
