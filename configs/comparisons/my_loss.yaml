# Is my loss better? Copy this file and my_loss.py, and edit both. After an edit to the loss, only
# its own results are computed again.
plugins: [my_loss.py]
datasets: [concrete, diabetes, ames, diamonds] # too few to test across; read the rows by dataset
max_rows: 5000
metric: mae # what "better" means; it need not be any method's loss
methods: # the report measures the others against the first
  squared: {model: {loss: squared}}
  absolute: {model: {loss: absolute}}
  mine: {model: {loss: my_loss}}
repeats: 5
trials: 12
folds: 1
