package sampler

import (
	"fmt"
	"slices"
	"sync"

	"github.com/samplestore/samplestore/internal/errs"
)

// A Part is one source of a Mixture. A weight of 0 is never drawn.
type Part struct {
	Data   Data
	Weight float64
}

// A Mixture is the Data of several parts, with their rows numbered one part after another. An order
// runs over each part by itself, with epochs of its own, and the stream interleaves the parts by
// weight. At every place in the stream, the rows taken from a part are within ceil(log2(parts))/2
// of its exact share. An epoch of the stream is as long as one epoch of every drawn part together.
//
// With PK each batch is wholly of one part, and that bound counts batches.
type Mixture struct {
	parts   []Data
	weights []float64
	starts  []int // each part's first row, then the number of rows

	merging  sync.Once // sets the fields below it
	labels   []string
	ids      [][]int32
	mergeErr error
}

// Mix returns the mixture of parts.
func Mix(parts ...Part) (*Mixture, error) {
	if len(parts) == 0 {
		return nil, errs.Invalidf("the mixture has no parts; give at least one")
	}
	m := &Mixture{starts: []int{0}}
	for i, part := range parts {
		if part.Data == nil || part.Data.Len() > maxLength-m.Len() {
			return nil, errs.Invalidf("part %d of the mixture is missing or too long; mix at most %d rows", i, maxLength)
		}
		m.parts, m.weights = append(m.parts, part.Data), append(m.weights, part.Weight)
		m.starts = append(m.starts, m.Len()+part.Data.Len())
	}
	if err := checkWeights(m.weights, func(i int) string { return fmt.Sprintf("part %d of the mixture", i) }); err != nil {
		return nil, err
	}
	return m, nil
}

// Locate returns the part that holds a row of the mixture, and the row's number in that part.
func (m *Mixture) Locate(row int) (part, partRow int) {
	following, _ := slices.BinarySearch(m.starts, row+1)
	return following - 1, row - m.starts[following-1]
}

// Len implements Data.
func (m *Mixture) Len() int { return m.starts[len(m.starts)-1] }

// Chunks implements Data.
func (m *Mixture) Chunks() ([]Chunk, error) {
	var all []Chunk
	for i, part := range m.parts {
		chunks, err := part.Chunks()
		if err != nil {
			return nil, err
		}
		all = append(all, chunks...)
		shiftChunks(all[len(all)-len(chunks):], m.starts[i])
	}
	return all, nil
}

func shiftChunks(chunks []Chunk, rows int) {
	for i := range chunks {
		chunks[i].First += rows
	}
}

// Classes implements Data. Equal labels of different parts are one class.
func (m *Mixture) Classes() ([]string, error) {
	labels, _, err := m.MergeClasses()
	return labels, err
}

// MergeClasses returns the mixture's labels, and for each part the mixture's id of each of its classes.
// The caller must not change them.
func (m *Mixture) MergeClasses() (labels []string, ids [][]int32, err error) {
	m.merging.Do(func() { m.labels, m.ids, m.mergeErr = m.mergeClasses() })
	return m.labels, m.ids, m.mergeErr
}

func (m *Mixture) mergeClasses() (labels []string, ids [][]int32, err error) {
	var known map[string]int32
	ids = make([][]int32, len(m.parts))
	for i, part := range m.parts {
		own, err := part.Classes()
		if err != nil {
			return nil, nil, err
		}
		if known == nil {
			known = make(map[string]int32, len(own))
		}
		ids[i] = make([]int32, len(own))
		for class, label := range own {
			id, ok := known[label]
			if !ok {
				id, labels = int32(len(labels)), append(labels, label)
				known[label] = id
			}
			ids[i][class] = id
		}
	}
	return labels, ids, nil
}

// ClassOrder implements Renumbered. It has the classes of one part after another.
func (m *Mixture) ClassOrder() ([]int32, error) {
	labels, ids, err := m.MergeClasses()
	if err != nil {
		return nil, err
	}
	var order []int32
	listed := make([]bool, len(labels))
	for i, part := range m.parts {
		own, err := classOrder(part, len(ids[i]))
		if err != nil {
			return nil, err
		}
		for _, class := range own {
			if id := ids[i][class]; !listed[id] {
				order, listed[id] = append(order, id), true
			}
		}
	}
	return order, nil
}

// ReadClasses implements Data.
func (m *Mixture) ReadClasses(dst []int32, from int) error {
	_, ids, err := m.MergeClasses()
	if err != nil {
		return err
	}
	return readParts(m, dst, from, func(part int, dst []int32, from int) error {
		if err := m.parts[part].ReadClasses(dst, from); err != nil {
			return err
		}
		for i, id := range dst {
			if id >= 0 {
				dst[i] = ids[part][id]
			}
		}
		return nil
	})
}

// ReadSamples implements Data.
func (m *Mixture) ReadSamples(dst []uint32, from int) error {
	return readParts(m, dst, from, func(part int, dst []uint32, from int) error {
		return m.parts[part].ReadSamples(dst, from)
	})
}

func readParts[T any](m *Mixture, dst []T, from int, read func(part int, dst []T, from int) error) error {
	if from < 0 || from+len(dst) > m.Len() {
		return fmt.Errorf("%d rows from row %d are outside a mixture of %d", len(dst), from, m.Len())
	}
	for len(dst) > 0 {
		part, row := m.Locate(from)
		n := min(len(dst), m.starts[part+1]-from)
		if err := read(part, dst[:n], row); err != nil {
			return err
		}
		dst, from = dst[n:], from+n
	}
	return nil
}
