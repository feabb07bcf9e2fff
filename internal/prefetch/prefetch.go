// Package prefetch reads items ahead of one consumer, in parallel, and hands them over in order.
package prefetch

import (
	"slices"
	"sync"
)

// A Source fills the items of a queue.
type Source[T any] interface {
	// Plan chooses what an item is to hold. The calls come one at a time, in the order of the queue.
	// It returns false if there is nothing to read. The consumer still gets that item, as the last.
	Plan(*T) bool
	// Read fills a planned item, beside other calls. It returns the item's size in bytes, and whether others may follow it.
	Read(*T) (size int, more bool)
}

// Options adjust a queue.
type Options struct {
	Workers int
	// MaxBytes bounds the items read ahead, beyond the first. 0 is no limit.
	MaxBytes int
	// ConsumerReads has a consumer that would wait read an item itself, so that a fast one costs no thread switch.
	ConsumerReads bool
}

// A Queue is a running prefetcher. Its methods are for the consumer alone.
type Queue[T any] struct {
	source  Source[T]
	options Options
	workers sync.WaitGroup

	planning sync.Mutex // keeps the queue in the order of the plans

	mu           sync.Mutex // guards the fields below it
	free         []*slot[T] // a stack, since the last one used is still in the cache
	queue        []*slot[T]
	held         *slot[T] // the consumer's
	busy         int      // slots that are queued or about to be
	size         int      // of the last item read, or 0 before the first
	ended        bool     // nothing more is to be read
	freed, ready sync.Cond
}

type slot[T any] struct {
	item *T
	done bool
}

// Start starts filling items, which it uses over and over until Stop.
func Start[T any](source Source[T], items []T, options Options) *Queue[T] {
	q := &Queue[T]{source: source, options: options}
	q.freed.L, q.ready.L = &q.mu, &q.mu
	for i := range items {
		q.free = append(q.free, &slot[T]{item: &items[i]})
	}
	for range options.Workers {
		q.workers.Go(q.work)
	}
	return q
}

// Next takes back the last item, and returns the one that follows it. It must not be called after the source's last.
func (q *Queue[T]) Next() *T {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.held != nil {
		q.free = append(q.free, q.held)
	}
	for len(q.queue) == 0 || !q.queue[0].done {
		if !q.options.ConsumerReads {
			q.freed.Broadcast()
		} else if q.fetch() {
			continue
		}
		q.ready.Wait()
	}
	q.held = q.queue[0]
	q.queue = slices.Delete(q.queue, 0, 1)
	q.busy--
	if len(q.free) > 0 {
		q.freed.Broadcast()
	}
	return q.held.item
}

// Stop waits for the items being read, and reads no other.
func (q *Queue[T]) Stop() {
	q.mu.Lock()
	q.ended = true
	q.mu.Unlock()
	q.freed.Broadcast()
	q.workers.Wait()
}

func (q *Queue[T]) work() {
	q.mu.Lock()
	defer q.mu.Unlock()
	for !q.ended {
		if !q.fetch() {
			q.freed.Wait()
		}
	}
}

// fetch reads the next item, if there is room for it. It is called with q.mu held, and releases it meanwhile.
func (q *Queue[T]) fetch() bool {
	if q.ended || len(q.free) == 0 || q.hasEnough() {
		return false
	}
	last := len(q.free) - 1
	s := q.free[last]
	q.free = q.free[:last]
	s.done = false
	q.busy++

	q.mu.Unlock()
	size, more := 0, q.plan(s)
	if more {
		size, more = q.source.Read(s.item)
	}
	q.mu.Lock()

	s.done = true
	q.ended = q.ended || !more
	q.size = max(size, 1)
	q.ready.Signal()
	return true
}

// hasEnough reports whether one more item read ahead might pass the limit on their size.
func (q *Queue[T]) hasEnough() bool {
	if q.options.MaxBytes == 0 || q.busy == 0 {
		return false
	}
	return q.size == 0 || (q.busy+1)*q.size > q.options.MaxBytes
}

// plan gives a slot the next place in the queue, and has the source choose what belongs there.
func (q *Queue[T]) plan(s *slot[T]) bool {
	q.planning.Lock()
	defer q.planning.Unlock()
	q.mu.Lock()
	q.queue = append(q.queue, s)
	q.mu.Unlock()
	return q.source.Plan(s.item)
}
