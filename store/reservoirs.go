package store

import (
	"context"
	"io"

	"github.com/samplestore/samplestore/codec"
	"github.com/samplestore/samplestore/internal/reservoir"
)

// A Policy says which samples a full reservoir keeps.
type Policy = reservoir.Policy

const (
	// Uniform holds each sample seen with the same probability.
	Uniform = reservoir.Uniform
	// Newest holds the latest samples, as a circular buffer: sample n is in slot n modulo the capacity.
	Newest = reservoir.Newest
)

// MaxCapacity is the most samples that a reservoir can hold.
const MaxCapacity = reservoir.MaxCapacity

// ReservoirOptions describe a reservoir. The zero value opens an existing one, whatever its options.
type ReservoirOptions = reservoir.Options

// A Reservoir holds a bounded sample of a stream of values, and may be larger than memory.
// It is part of the run state. The same adds in the same order give the same contents,
// whatever checkpoints and restarts fall between them.
type Reservoir[T any] = reservoir.Reservoir[T]

// ReservoirStats are a reservoir's options and counts.
type ReservoirStats = reservoir.Stats

// OpenReservoir opens a reservoir, and creates it if it is missing and the options have a capacity.
// A codec or option that differs from the saved one is ErrMismatch. It reads no sample.
func OpenReservoir[T any](s *Store, name string, c codec.Codec[T], options ReservoirOptions) (*Reservoir[T], error) {
	return reservoir.Open(s.reservoirs, name, c, options)
}

// ReservoirStats describes a reservoir without opening it.
func (s *Store) ReservoirStats(name string) (ReservoirStats, error) {
	return s.reservoirs.Stats(name)
}

// MergeReservoirs makes a new reservoir in s that is a uniform sample of all the inputs' streams
// together, and can be added to. The inputs may be in other stores, and adds to them wait meanwhile.
//
// Capacity 0 means the smallest input's. It is ErrInvalid to ask for more than the capacity of an input
// that has dropped samples, or to merge inputs with one seed and stream id, whose choices are the same.
func MergeReservoirs[T any](ctx context.Context, s *Store, name string, options ReservoirOptions, inputs ...*Reservoir[T]) (*Reservoir[T], error) {
	return reservoir.Merge(ctx, s.reservoirs, name, options, inputs...)
}

// ImportReservoir makes a new reservoir from what Export wrote, and reads no further.
// A stream that is damaged or cut short is ErrInvalid, and adds nothing.
func ImportReservoir[T any](s *Store, name string, c codec.Codec[T], stream io.Reader) (*Reservoir[T], error) {
	return reservoir.Import(s.reservoirs, name, c, stream)
}
