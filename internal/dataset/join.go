package dataset

import (
	"sync"
	"unsafe"

	"github.com/samplestore/samplestore/internal/batch"
)

// joinKeys is the scratch space of Join.
type joinKeys struct {
	text []byte
	keys []string
}

var scratchJoinKeys = sync.Pool{New: func() any { return new(joinKeys) }}

// Join fills b with this dataset's sequences that have the keys of another batch, in the same
// order, as labels are matched to features. A missing key is ErrNotFound, and b is then empty.
func (d *Dataset) Join(b, by *batch.Batch) error {
	j := scratchJoinKeys.Get().(*joinKeys)
	defer scratchJoinKeys.Put(j)
	j.text, j.keys = j.text[:0], j.keys[:0]
	for i := range by.Len() {
		start := len(j.text)
		j.text = by.AppendKey(j.text, i) // should it move, the earlier keys keep the old array
		j.keys = append(j.keys, unsafe.String(&j.text[start], len(j.text)-start))
	}
	step, epoch, padding, total, endsEpoch := by.Step, by.Epoch, by.Padding, by.Total, by.EndsEpoch
	if err := d.ReadKeys(b, j.keys); err != nil {
		return err
	}
	b.Step, b.Epoch, b.Padding, b.Total, b.EndsEpoch = step, epoch, padding, total, endsEpoch
	return nil
}
