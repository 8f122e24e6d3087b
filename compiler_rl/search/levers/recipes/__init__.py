"""The search for each function's recipe. docs/tune.md explains the steps and the method."""
