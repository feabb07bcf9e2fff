// Package feed joins package store to the server behind Python, which reads ahead of the trainer
// into memory that it shares with it. It keeps what passes between them out of the public API.
package feed

import (
	"context"

	"github.com/samplestore/samplestore/sampler"
)

// Package store sets these when it is initialised.
var (
	// Plan returns steps of a *store.Loader's stream. It neither uses nor moves the loader's position.
	Plan func(ctx context.Context, loader any, steps Steps) Planner
	// Lend lets reads into a *store.Batch put the data at the start of memory, and change the rest of it.
	Lend func(batch any, memory []byte)
	// Append adds the sequences of a *store.Batch to c.
	Append func(c *Columns, batch any)
)

// Steps chooses steps of a stream.
type Steps struct {
	From sampler.Position `json:"from"`
	// Epochs, if set, stops before that epoch, unless the spec stops sooner.
	Epochs int `json:"epochs"`
	// Turn and Turns keep only the steps that leave Turn when divided by Turns.
	Turn  int `json:"turn"`
	Turns int `json:"turns"`
	// Shard takes the place of the loader's.
	Shard sampler.Shard `json:"shard"`
	Fill  Fill          `json:"fill"`
}

// A Fill says which shares get repeats of their batch's own rows, for trainers whose ranks must all have some.
// The repeats count as padding. The zero Fill adds none.
type Fill string

const (
	// FillEmpty gives one row to a share that has none.
	FillEmpty Fill = "empty"
	// FillShort brings a short batch to the spec's size before it is shared. Without a fixed size it is FillEmpty.
	FillShort Fill = "short"
)

// A Step is the rows of one batch, with its position and the one that follows.
type Step struct {
	sampler.Draw
	At, Next sampler.Position
}

// A Planner chooses rows, and has the disk read them ahead as a loader would. It is for one goroutine at a time.
type Planner interface {
	// Next fills in a step, or returns false after the last.
	Next(*Step) (bool, error)
	// Close waits for reads ahead, which end early with the context.
	Close()
}

// Columns hold sequences as a list for each thing, laid out as Arrow would.
// To fill them is several times faster than to ask a batch about each sequence.
type Columns struct {
	// Data is back to back. What was read into its spare capacity is not copied.
	Data                 []byte
	Sizes, Rows, Samples []int64
	Classes, Parts       []int32
	// Key i is Keys[KeyEnds[i]:KeyEnds[i+1]], and empty if it is its row number.
	Keys    []byte
	KeyEnds []int64
}

// Reset empties the columns, and gives them memory for the data. It comes before the first Append.
func (c *Columns) Reset(memory []byte) {
	*c = Columns{memory[:0], c.Sizes[:0], c.Rows[:0], c.Samples[:0], c.Classes[:0], c.Parts[:0], c.Keys[:0], append(c.KeyEnds[:0], 0)}
}
