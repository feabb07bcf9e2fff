package main

func init() { register("models", runModels) }

// runModels times samplestore.torch.save and load over 1 GB of a transformer and its Adam state.
// It runs python/models.py, as runPython does its script, and needs Linux.
//
//   - Every tensor changes before each save. torch.save and safetensors write a new file, sync it and rename it.
//   - A load is from a warm cache into a model and an optimiser, and has read every tensor.
//   - The stall is how long a background save keeps the caller. Each has ended before the next.
//   - CPU time and memory include our child process. Memory is the peak that a save adds, without the page cache.
//
// Figures are medians of seven, of which ours include the saves at which retention starts to drop checkpoints.
func runModels(r *Run) error { return runPythonScript(r, "models.py", 7) }
