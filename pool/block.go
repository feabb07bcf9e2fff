package pool

import (
	"slices"
	"sync/atomic"
	"unsafe"
)

// usualRank is the highest rank whose shape needs no allocation of its own.
const usualRank = 8

// A ticket names one handle to a block. A block never issues one twice, which is
// how a second release is told from the next borrower's first.
type ticket uint64

// A block is one allocation and its bookkeeping, reused from loan to loan.
type block struct {
	class  *Class
	memory unsafe.Pointer
	shape  []int
	// expired is the last ticket of the loans that have ended.
	expired atomic.Uint64

	// Guarded by class.mu.
	issued    ticket
	holders   []ticket
	idleSince uint64

	shapeSpace  [usualRank]int
	holderSpace [4]ticket
}

func newBlock(c *Class) *block {
	b := &block{class: c, memory: allocate(c.size)}
	b.shape, b.holders = b.shapeSpace[:0], b.holderSpace[:0]
	return b
}

// allocate returns zeroed, aligned memory. The runtime aligns the class sizes
// as it is, but does not promise to; padding them all would waste memory that
// the budget does not count.
func allocate(size int) unsafe.Pointer {
	memory := unsafe.Pointer(unsafe.SliceData(make([]byte, size)))
	if uintptr(memory)%alignment != 0 {
		memory = unsafe.Pointer(unsafe.SliceData(make([]byte, size+alignment)))
	}
	return unsafe.Add(memory, -uintptr(memory)%alignment)
}

func (b *block) issue() ticket {
	b.issued++
	b.holders = append(b.holders, b.issued)
	return b.issued
}

func (b *block) share(t ticket) (ticket, error) {
	b.class.mu.Lock()
	defer b.class.mu.Unlock()
	if !slices.Contains(b.holders, t) {
		return 0, ErrReleased
	}
	return b.issue(), nil
}

func (b *block) release(t ticket) error {
	c, p := b.class, b.class.pool
	c.mu.Lock()
	i := slices.Index(b.holders, t)
	if i < 0 {
		c.mu.Unlock()
		return ErrReleased
	}
	b.holders = slices.Delete(b.holders, i, i+1)
	idleBytes := 0
	if len(b.holders) == 0 {
		b.expired.Store(uint64(b.issued))
		b.idleSince = p.clock.Add(1)
		c.idle = append(c.idle, b)
		idleBytes = int(p.idleBytes.Add(int64(c.size)))
	}
	c.mu.Unlock()

	switch {
	case c.size > p.idleLimit:
		c.Clear() // it can never be kept, so it must not push out those that can
	case idleBytes > p.idleLimit:
		p.Trim(p.idleLimit)
	}
	return nil
}
