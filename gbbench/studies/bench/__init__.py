"""Time, loss and memory beside other libraries. The cases are declared in configs/bench.yaml."""
