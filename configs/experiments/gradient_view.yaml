points: 61
reach: 3    # scores run from -reach to reach
step: 1e-5  # of the central differences
