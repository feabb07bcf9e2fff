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
