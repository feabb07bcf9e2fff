// Package wire carries the calls of Python to package serve, and knows nothing of what they mean.
//
// The server listens on a Unix socket in a private folder, so the parent's forks and workers can connect
// too. A client opens a connection by sending one byte with the descriptor of a file of slotCount
// equal slots, which both sides map. The server answers with a reply that is empty, or has
// the reason why it cannot serve the client. From then on both send frames, little-endian:
//
//	head size u32 | slots 4 × u8 | data size u64 | record size u64 | head (JSON) | body
//
// A body is plain data and then, at a multiple of 64 bytes, a record. The data is that of sequences back
// to back, or a piece of a blob, or 64-bit numbers. The record is an Arrow IPC stream of one record batch,
// with the sequences' other columns. A body that fits a slot is left out of the frame: the client's lies in
// the last slot, and the server's in the first that it names. So records are gathered straight into
// the memory that NumPy will see, and a loop that wants only the data never parses a record.
//
// A connection carries one call at a time. A call starts with a request, which names the slots that the
// server may fill, and ends with a reply that has a result or an error. Before that the server may send replies that have
//
//   - a part of the result. Its slot passes to the client, which answers with the number of a free one, in one byte.
//   - the name of an input. The client answers with the next piece of it, empty at the end.
//
// A client abandons a call by closing the connection. The protocol is private: a Python package runs only
// the binary that was built with it.
package wire
