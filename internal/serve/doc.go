// Package serve is the server behind the Python package. It runs as a child of the Python
// process, and holds every store that the process has open. Package wire is its transport.
//
// A loader's position belongs to the client, since only that knows which batches the trainer has
// received. Streaming never moves it, and each call that saves or replaces the run state carries it.
package serve
