"""Finding cuts from histograms of binned features."""
