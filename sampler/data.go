package sampler

// Data describes the rows to be ordered, which are numbered from 0. It must not change while a
// Stream uses it. Only the orders that need chunks, labels or sample counts ask for them.
type Data interface {
	// Len returns the number of rows.
	Len() int
	// Chunks returns the chunks in row order. Together they hold each row once.
	Chunks() ([]Chunk, error)
	// Classes returns the label of each class id, or nil if no row has a label.
	Classes() ([]string, error)
	// ReadClasses fills dst with the class ids of the rows that start at from, -1 for no label.
	ReadClasses(dst []int32, from int) error
	// ReadSamples fills dst with the sample counts of the rows that start at from.
	ReadSamples(dst []uint32, from int) error
}

// Renumbered is Data whose class ids can be chosen. Orders give the same rows whatever they are.
type Renumbered interface {
	// ClassOrder returns the id of each class that has rows, in the sequence that orders count them in.
	// nil stands for all ids, ascending.
	ClassOrder() ([]int32, error)
}

// A Chunk is a run of rows that are stored together.
type Chunk struct {
	First   int // its first row
	Rows    int
	Samples int // the sum over its rows
	Bytes   int // of its data, if known; no order depends on it
}

// Rows is the Data of that many unlabelled rows of one sample each, in one chunk.
type Rows int

// Len implements Data.
func (n Rows) Len() int { return int(n) }

// Chunks implements Data.
func (n Rows) Chunks() ([]Chunk, error) { return []Chunk{{Rows: int(n), Samples: int(n)}}, nil }

// Classes implements Data.
func (Rows) Classes() ([]string, error) { return nil, nil }

// ReadClasses implements Data.
func (Rows) ReadClasses(dst []int32, _ int) error {
	for i := range dst {
		dst[i] = -1
	}
	return nil
}

// ReadSamples implements Data.
func (Rows) ReadSamples(dst []uint32, _ int) error {
	for i := range dst {
		dst[i] = 1
	}
	return nil
}
