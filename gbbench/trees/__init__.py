"""Growing, storing, predicting and explaining trees."""
