package segments

import (
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/samplestore/samplestore/internal/blocks"
	"github.com/samplestore/samplestore/internal/ondisk"
)

// Sealed segments are written in the background once they pass spillSize, and puts wait at three times that.
const spillSize = 16 << 20

// A Space is the sets of one file. They share one bound on the memory of what is not yet written.
type Space struct {
	file     *blocks.File
	open     atomic.Int64 // how many sets have an open segment
	buffered atomic.Int64 // the memory of sealed segments that are not stored
	spilling atomic.Bool

	mu      sync.Mutex
	waiting map[*Set]bool // those that have such segments
}

// NewSpace returns a space with no sets.
func NewSpace(file *blocks.File) *Space { return &Space{file: file, waiting: map[*Set]bool{}} }

// New returns an empty set.
func (sp *Space) New(capacity int) *Set {
	return &Set{space: sp, file: sp.file, capacity: capacity, views: make([]ondisk.Records, 1), live: make([]int32, 1)}
}

// buffer counts memory that a set's sealed segments take or give back. The caller holds s.mu.
func (s *Set) buffer(bytes int) {
	sp := s.space
	sp.buffered.Add(int64(bytes))
	sp.mu.Lock()
	defer sp.mu.Unlock()
	if s.buffered.Add(int64(bytes)) > 0 {
		sp.waiting[s] = true
	} else {
		delete(sp.waiting, s)
	}
}

// Full reports whether MakeRoom has work to do.
func (s *Set) Full() bool {
	n := s.space.buffered.Load()
	return n > spillSize && (n > 3*spillSize || !s.space.spilling.Load()) && s.buffered.Load() > 0
}

// MakeRoom keeps the space's memory bounded, by writing sealed segments when enough have built up.
func (s *Set) MakeRoom() error {
	switch sp := s.space; {
	case !s.Full():
	case sp.buffered.Load() > 3*spillSize:
		return s.spill()
	case !sp.spilling.Swap(true):
		go func() {
			defer sp.spilling.Store(false)
			_ = s.spill() // the segments stay in memory, and a lasting failure reaches the put that has to wait
		}()
	}
	return nil
}

// spill writes the sealed segments of s, and of each other set that is not being saved.
func (s *Set) spill() error {
	sp := s.space
	s.saving.Lock()
	sp.mu.Lock()
	others := slices.Collect(maps.Keys(sp.waiting))
	sp.mu.Unlock()
	cuts := []*Cut{{set: s}}
	for _, other := range others {
		if other.saving.TryLock() {
			cuts = append(cuts, &Cut{set: other})
		}
	}
	for _, c := range cuts {
		defer c.set.saving.Unlock()
	}
	for _, c := range cuts {
		if err := c.set.tidy(false); err != nil {
			return err
		}
	}
	if sp.buffered.Load() <= spillSize/2 {
		return nil // most of it was dead
	}
	stage := sp.file.Stage()
	defer stage.Release()
	for _, c := range cuts {
		c.take(false)
		if err := c.putSegments(stage); err != nil {
			return err
		}
	}
	if err := stage.Flush(); err != nil {
		return err
	}
	for _, c := range cuts {
		c.segmentsStored()
	}
	return nil
}
