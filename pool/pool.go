package pool

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"
)

var (
	// ErrBudget means that the buffers on loan leave no room for another.
	ErrBudget = errors.New("pool: over budget")
	// ErrShape means that a shape has a negative extent or too many elements.
	ErrShape = errors.New("pool: bad shape")
	// ErrElement means that an element type holds pointers.
	ErrElement = errors.New("pool: element type holds pointers")
	// ErrReleased means that a buffer was used after its release.
	ErrReleased = errors.New("pool: buffer already released")
)

// Pool lends buffers. Make one with [New] or [NewElastic].
type Pool struct {
	budget    int // for lent and idle bytes together
	idleLimit int

	tables    sync.Map      // reflect.Type to *classTable
	idleBytes atomic.Int64  // changed only under a class's lock
	clock     atomic.Uint64 // orders releases

	mu      sync.Mutex // taken before any class's lock
	bytes   int
	classes []*Class
}

// New returns a pool whose lent and idle buffers together never exceed
// budgetBytes. It drops idle buffers to make room, and when that is not enough
// the request fails with [ErrBudget]. It never waits.
func New(budgetBytes int) *Pool {
	return &Pool{budget: max(budgetBytes, 0), idleLimit: math.MaxInt}
}

// NewElastic returns a pool that never refuses a loan, and keeps at most
// idleBytes of released buffers for reuse.
func NewElastic(idleBytes int) *Pool {
	return &Pool{budget: math.MaxInt, idleLimit: max(idleBytes, 0)}
}

// Stats describes a pool, or one class of it, at one instant.
type Stats struct {
	Bytes       int // lent and idle
	IdleBytes   int
	Buffers     int // lent and idle
	IdleBuffers int
	Hits        int // loans of an idle buffer
	Misses      int // loans that allocated
}

// String gives the sizes in MiB.
func (s Stats) String() string {
	const mib = 1 << 20
	return fmt.Sprintf("%.1f MiB in %d buffers, %.1f MiB idle in %d",
		float64(s.Bytes)/mib, s.Buffers, float64(s.IdleBytes)/mib, s.IdleBuffers)
}

// Stats returns the sums over all classes.
func (p *Pool) Stats() Stats {
	p.mu.Lock()
	defer p.mu.Unlock()
	var sum Stats
	for _, c := range p.classes {
		c.mu.Lock()
		defer c.mu.Unlock() // all are held to the end, so the sums are of one instant
		s := c.stats()
		sum.Bytes += s.Bytes
		sum.IdleBytes += s.IdleBytes
		sum.Buffers += s.Buffers
		sum.IdleBuffers += s.IdleBuffers
		sum.Hits += s.Hits
		sum.Misses += s.Misses
	}
	return sum
}

// Classes returns the classes that have buffers, by element type and then size.
func (p *Pool) Classes() []*Class {
	p.mu.Lock()
	defer p.mu.Unlock()
	used := slices.DeleteFunc(slices.Clone(p.classes), func(c *Class) bool { return c.Stats().Buffers == 0 })
	slices.SortFunc(used, func(a, b *Class) int {
		return cmp.Or(cmp.Compare(a.elem.String(), b.elem.String()), cmp.Compare(a.size, b.size))
	})
	return used
}

// Trim drops idle buffers, longest idle first, until at most idleBytes are idle.
func (p *Pool) Trim(idleBytes int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for int(p.idleBytes.Load()) > idleBytes {
		if !p.dropColdest() {
			return
		}
	}
}

// Clear drops every idle buffer. Buffers on loan stay valid, and counted.
func (p *Pool) Clear() { p.Trim(0) }

// dropColdest reports whether there was an idle buffer to drop. p.mu is held.
func (p *Pool) dropColdest() bool {
	var coldest *Class
	since := uint64(math.MaxUint64)
	for _, c := range p.classes {
		c.mu.Lock()
		if len(c.idle) > 0 && c.idle[0].idleSince < since {
			coldest, since = c, c.idle[0].idleSince
		}
		c.mu.Unlock()
	}
	if coldest == nil {
		return false
	}
	coldest.drop(1)
	return true
}

// reserve makes room for one more buffer of class c, and counts it as lent.
func (p *Pool) reserve(c *Class) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	for c.size > p.budget-p.bytes {
		lent := p.bytes - int(p.idleBytes.Load())
		if c.size > p.budget-lent {
			return fmt.Errorf("%w: %d bytes wanted, with %d of %d on loan", ErrBudget, c.size, lent, p.budget)
		}
		p.dropColdest()
	}
	p.bytes += c.size
	c.mu.Lock()
	defer c.mu.Unlock()
	c.buffers++
	c.misses++
	return nil
}

// classTable holds the classes of one element type, each made on first use.
type classTable [classCount]atomic.Pointer[Class]

func (p *Pool) table(elem reflect.Type) (*classTable, error) {
	t, ok := p.tables.Load(elem)
	if !ok {
		if holdsPointers(elem) {
			return nil, fmt.Errorf("%w: %v", ErrElement, elem)
		}
		t, _ = p.tables.LoadOrStore(elem, new(classTable))
	}
	return t.(*classTable), nil
}

func (p *Pool) class(t *classTable, elem reflect.Type, bytes int) *Class {
	index, size := classFor(bytes)
	p.mu.Lock()
	defer p.mu.Unlock()
	c := t[index].Load()
	if c == nil {
		c = &Class{pool: p, elem: elem, size: size}
		p.classes = append(p.classes, c)
		t[index].Store(c)
	}
	return c
}

func holdsPointers(t reflect.Type) bool {
	switch kind := t.Kind(); kind {
	case reflect.Array:
		return holdsPointers(t.Elem())
	case reflect.Struct:
		for field := range t.Fields() {
			if holdsPointers(field.Type) {
				return true
			}
		}
		return false
	default:
		return kind > reflect.Complex128
	}
}
