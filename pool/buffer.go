package pool

import (
	"fmt"
	"reflect"
	"unsafe"
)

// Buffer is a handle to a loan. Its copies are the same handle, to be released
// once between them; [Buffer.Share] makes another. The zero Buffer is empty, and
// releasing it does nothing.
type Buffer[T any] struct {
	block  *block
	ticket ticket
	length int
}

// Get lends a zeroed buffer. With no extents it holds one element.
func Get[T any](p *Pool, shape ...int) (Buffer[T], error) {
	buf, reused, err := lend[T](p, shape)
	if reused {
		clear(buf.Data())
	}
	return buf, err
}

// GetDirty is [Get] without the zeroing, for a caller that overwrites the buffer.
func GetDirty[T any](p *Pool, shape ...int) (Buffer[T], error) {
	buf, _, err := lend[T](p, shape)
	return buf, err
}

// GetLike lends a zeroed buffer with the shape of another, of any element type.
func GetLike[T, U any](p *Pool, other Buffer[U]) (Buffer[T], error) {
	if !other.onLoan() {
		return Buffer[T]{}, ErrReleased
	}
	return Get[T](p, other.Shape()...)
}

// GetSpectrum lends a zeroed buffer for the Fourier transform of real data of the
// given shape. That is the same shape, but for a last extent of n/2+1.
func GetSpectrum[T ~complex64 | ~complex128](p *Pool, realShape ...int) (Buffer[T], error) {
	last := len(realShape) - 1
	if last < 0 || realShape[last] < 1 {
		return Buffer[T]{}, fmt.Errorf("%w: a spectrum needs a last extent of 1 or more", ErrShape)
	}
	shape := append(make([]int, 0, usualRank), realShape...)
	shape[last] = shape[last]/2 + 1
	return Get[T](p, shape...)
}

func lend[T any](p *Pool, shape []int) (buf Buffer[T], reused bool, err error) {
	elem := reflect.TypeFor[T]()
	table, err := p.table(elem)
	if err != nil {
		return buf, false, err
	}
	length, bytes, err := measure(elem, shape)
	if err != nil {
		return buf, false, err
	}
	index, _ := classFor(bytes)
	for i := index; i <= index+reach && buf.block == nil; i++ {
		if c := table[i].Load(); c != nil {
			buf.block, buf.ticket = c.lendIdle()
		}
	}
	reused = buf.block != nil
	if !reused {
		c := p.class(table, elem, bytes)
		if err := p.reserve(c); err != nil {
			return buf, false, err
		}
		buf.block = newBlock(c)
		buf.ticket = buf.block.issue()
	}
	buf.length = length
	buf.block.shape = append(buf.block.shape[:0], shape...)
	return buf, reused, nil
}

func (b Buffer[T]) onLoan() bool {
	return b.block != nil && uint64(b.ticket) > b.block.expired.Load()
}

// Data returns the elements, in row-major order. They are the caller's until
// Release. Once the loan has ended, Data returns nil.
func (b Buffer[T]) Data() []T {
	if !b.onLoan() {
		return nil
	}
	return unsafe.Slice((*T)(b.block.memory), b.length)
}

// Shape returns the extents. The slice is read-only, and valid as long as Data's.
func (b Buffer[T]) Shape() []int {
	if !b.onLoan() {
		return nil
	}
	rank := len(b.block.shape)
	return b.block.shape[:rank:rank]
}

// Share returns another handle to the same memory. The loan ends when every
// handle has been released.
func (b Buffer[T]) Share() (Buffer[T], error) {
	if b.block == nil {
		return b, nil
	}
	t, err := b.block.share(b.ticket)
	if err != nil {
		return Buffer[T]{}, err
	}
	b.ticket = t
	return b, nil
}

// Release gives the handle back. A second release changes nothing and returns
// [ErrReleased], even if the memory has been lent again since.
func (b Buffer[T]) Release() error {
	if b.block == nil {
		return nil
	}
	return b.block.release(b.ticket)
}
