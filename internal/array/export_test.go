package array

const BinSample = binSample

func (w *Writer) Flush() error { return w.stage.Flush() }

func (a *Array) Manifest() *Manifest { return &a.m }
func (a *Array) SetRoom(bytes int)   { a.room.Store(int64(bytes)) }

// Kept returns the numbers of the pages that stay in memory.
func (a *Array) Kept() (numbers []int) {
	for i := range a.slots {
		if a.slots[i].kept.Load() != nil {
			numbers = append(numbers, i)
		}
	}
	return numbers
}
