// Package store keeps the samples of a training run, and its place in them, in one file,
// so that a killed job resumes at the exact batch with the matching replay buffer and model.
//
// A [Store] holds named objects:
//
//   - A [Dataset] is an append-only list of sequences, each with a row number, a key, bytes,
//     a sample count and an optional label. It is durable once its [DatasetWriter] commits.
//   - A [Loader] reads a dataset in batches, in an order from package sampler, and has a position.
//   - A [Reservoir] is a uniform sample of a stream, or its newest samples, of fixed capacity.
//   - A [Checkpoint] is every position and reservoir at one instant, with the caller's step and blobs.
//   - An [Array] is an immutable, compressed list of integers.
//
// Positions and reservoirs are the run state. [Store.Flush] and [Store.Close] save it, and [Open]
// shows it as last saved. [Store.Checkpoint] also keeps it, and [Store.Resume] goes back to it.
// A training program calls Resume first, and Checkpoint whenever it has a model to save.
//
// Types that are aliases, such as Dataset, have their fields and methods documented where they are declared.
//
// One process may write a store, and any number may read it, also beside that writer. Methods are safe
// for concurrent use unless their type says otherwise. Every byte is checked before the caller sees it.
package store
