package index

// Chunk totals a run of sequences that is shuffled as a unit.
type Chunk struct{ Rows, Samples, Bytes int }

// A Chunker cuts a stream of sequences into chunks. A new chunk starts when the next sequence
// would take the open one past Limit bytes. An exact fit stays, and an oversized sequence is alone.
type Chunker struct {
	Limit int
	Open  Chunk // the last chunk, which may still grow
}

// Add counts a sequence. If it starts a new chunk, Add returns the one that it closed.
func (c *Chunker) Add(samples, bytes int) (closed Chunk, ok bool) {
	ok = c.Open.Rows > 0 && c.Open.Bytes+bytes > c.Limit
	if ok {
		closed, c.Open = c.Open, Chunk{}
	}
	c.Open.Rows++
	c.Open.Samples += samples
	c.Open.Bytes += bytes
	return closed, ok
}
