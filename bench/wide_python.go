package main

func init() { register("wide-python", runWidePython) }

// runWidePython times each feature of the Python package on inputs that it was not tuned to. It runs
// python/wide.py as the python suite runs its script, and needs Linux, samplestore and lmdb.
//
//   - Each job has a line against a plain way to do the same in one process (NumPy over a memory map, LMDB, or
//     pickle with a sync), and one against itself at a tenth of the size. The plain ways check nothing.
//   - Every run has a fresh process, child and folder, so it pays for first touches of memory. Set-up is not timed.
//     Figures are medians of three, or of as many as start within a quarter of a second.
//   - Peak memory is how far the two processes together grow during the job, sampled every 10 ms. It counts
//     shared memory once, and leaves out mapped files.
func runWidePython(r *Run) error { return runPythonScript(r, "wide.py", 3) }
