package pool

import (
	"fmt"
	"math"
	"math/bits"
	"reflect"
	"slices"
	"sync"
)

const (
	alignment = 64
	stepBits  = 3 // eight classes to each doubling
	// reach is how many larger classes a request may borrow from.
	reach      = 3
	maxBytes   = min(1<<46, math.MaxInt/2)
	classCount = 40<<stepBits + reach
)

// Class is the part of a pool that holds the buffers of one element type and
// one rounded size.
type Class struct {
	pool *Pool
	elem reflect.Type
	size int

	mu           sync.Mutex
	idle         []*block // longest idle first
	buffers      int
	hits, misses int
}

// ClassOf returns the class in which p allocates buffers of this type and shape.
func ClassOf[T any](p *Pool, shape ...int) (*Class, error) {
	elem := reflect.TypeFor[T]()
	table, err := p.table(elem)
	if err != nil {
		return nil, err
	}
	_, bytes, err := measure(elem, shape)
	if err != nil {
		return nil, err
	}
	return p.class(table, elem, bytes), nil
}

// Elem returns the element type of the class's buffers.
func (c *Class) Elem() reflect.Type { return c.elem }

// Size returns the bytes that each of the class's buffers takes from the budget.
func (c *Class) Size() int { return c.size }

// Stats describes the class alone.
func (c *Class) Stats() Stats {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.stats()
}

func (c *Class) stats() Stats {
	return Stats{
		Bytes: c.buffers * c.size, IdleBytes: len(c.idle) * c.size,
		Buffers: c.buffers, IdleBuffers: len(c.idle),
		Hits: c.hits, Misses: c.misses,
	}
}

// Trim drops up to n idle buffers, longest idle first, and returns the bytes
// that stay idle in the class.
func (c *Class) Trim(n int) int {
	c.pool.mu.Lock()
	defer c.pool.mu.Unlock()
	return c.drop(max(n, 0))
}

// Clear drops every idle buffer of the class.
func (c *Class) Clear() { c.Trim(math.MaxInt) }

// drop is Trim with the pool's lock held.
func (c *Class) drop(n int) int {
	c.mu.Lock()
	defer c.mu.Unlock()
	n = min(n, len(c.idle))
	for _, b := range c.idle[:n] {
		b.memory = nil // a released handle may still point at b
	}
	clear(c.idle[:n])
	c.idle = c.idle[n:]
	c.buffers -= n
	c.pool.bytes -= n * c.size
	c.pool.idleBytes.Add(int64(-n * c.size))
	return len(c.idle) * c.size
}

// lendIdle lends the most recently released block. It returns nil if none is idle.
func (c *Class) lendIdle() (*block, ticket) {
	c.mu.Lock()
	defer c.mu.Unlock()
	last := len(c.idle) - 1
	if last < 0 {
		return nil, 0
	}
	b := c.idle[last]
	c.idle[last] = nil
	c.idle = c.idle[:last]
	c.hits++
	c.pool.idleBytes.Add(int64(-c.size))
	return b, b.issue()
}

// classFor returns the index and the size of the smallest class that holds bytes.
func classFor(bytes int) (index, size int) {
	units := max(bytes-1, 0) / alignment
	shift := max(bits.Len(uint(units))-stepBits-1, 0)
	steps := units >> shift
	return shift<<stepBits + steps, (steps + 1) << shift * alignment
}

// measure returns the number of elements in a shape, and their bytes.
func measure(elem reflect.Type, shape []int) (length, bytes int, err error) {
	length = 1
	for _, extent := range shape {
		if extent < 0 {
			return 0, 0, fmt.Errorf("%w: %v has a negative extent", ErrShape, slices.Clone(shape))
		}
		length = cappedProduct(length, extent)
	}
	bytes = cappedProduct(length, int(elem.Size()))
	if max(length, bytes) > maxBytes {
		return 0, 0, fmt.Errorf("%w: %v of %v exceeds %d bytes", ErrShape, slices.Clone(shape), elem, maxBytes)
	}
	return length, bytes, nil
}

func cappedProduct(a, b int) int {
	high, low := bits.Mul64(uint64(a), uint64(b))
	if high != 0 || low > maxBytes {
		return maxBytes + 1
	}
	return int(low)
}
