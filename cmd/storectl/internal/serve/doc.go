// Package serve is the server behind the Python package. It runs as a child of the Python
// process, and holds every store that the process has open.
//
// It listens on a Unix socket in a private folder, so the parent's forks and workers can connect
// too. A client opens a connection by sending one byte with the descriptor of a file of
// slotCount × slotSize bytes, which both sides map. From then on both send frames, little-endian:
//
//	head size u32 | slot u32 | body size u64 | head (JSON) | body
//
// The server's bodies are left out if they fit a slot, and lie in the one named.
//
// A connection carries one call at a time. A call starts with a request, and ends with a reply
// that has a result or an error. Before that the server may send replies that have
//
//   - a part of the result. Its slot passes to the client, which answers with the number of a free
//     one, in one byte. The server starts with the first partsAhead slots, so it runs that far ahead.
//   - the name of an input. The client answers with the next piece of it, empty at the end.
//
// Bodies are Arrow IPC streams of one record batch, but for blobs, which are plain bytes. A client
// abandons a call by closing the connection. The protocol is private: a Python package runs only
// the binary that was built with it.
//
// A loader's position belongs to the client, since only that knows which batches the trainer has
// received. Streaming never moves it, and each call that saves or replaces the run state carries it.
package serve
