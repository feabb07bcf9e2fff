package loader

import (
	"context"

	"github.com/samplestore/samplestore/internal/dataset"
	"github.com/samplestore/samplestore/sampler"
)

// A Planner chooses the rows of a loader's steps, and has their chunks read ahead. It is for one goroutine at a time.
type Planner struct {
	loader *Loader
	steps  Steps // From is the place of the next
	chunks *dataset.Preloader
}

// NewPlanner returns steps of a loader's stream. It neither uses nor moves the loader's position.
func NewPlanner(ctx context.Context, l *Loader, steps Steps) *Planner {
	return &Planner{l, steps, dataset.NewPreloader(ctx, l.source)}
}

// Next fills in a step, or returns false after the last.
func (p *Planner) Next(step *Step) (bool, error) {
	if ok, err := p.choose(step); !ok || p.loader.prefetch < 0 {
		return ok, err
	}
	err := p.chunks.Advance()
	return err == nil, err
}

func (p *Planner) choose(step *Step) (ok bool, err error) {
	l, want := p.loader, &p.steps
	l.mu.Lock()
	defer l.mu.Unlock()
	for step.At = want.From; want.Epochs == 0 || step.At.Epoch < want.Epochs; step.At = step.Next {
		step.Next, ok = l.stream.Next(&step.Draw, step.At, want.Shard)
		if !ok {
			return false, l.stream.Err()
		}
		if want.Turns <= 1 || step.At.Step%want.Turns == want.Turn {
			want.From = step.Next
			l.stream.ReadAhead(&p.chunks.Ahead)
			err := p.fill(step)
			return err == nil, err
		}
	}
	return false, nil
}

// fill adds the repeats that the steps ask for to a share.
func (p *Planner) fill(step *Step) error {
	l, shard := p.loader, p.steps.Shard
	if p.steps.Fill == "" || shard.World <= 1 {
		return nil
	}
	isShort := l.spec.Last == sampler.Short && l.spec.MaxSamples == 0 && step.Total < l.spec.Batch
	var from, to int
	switch {
	case isShort && p.steps.Fill == FillShort:
		from, to = shard.Rank*l.spec.Batch/shard.World, (shard.Rank+1)*l.spec.Batch/shard.World
	case len(step.Rows) == 0:
		from, to = step.Total+shard.Rank, step.Total+shard.Rank+1
	default:
		return nil
	}
	var whole sampler.Draw
	if _, ok := l.stream.Next(&whole, step.At, sampler.Shard{}); !ok {
		return l.stream.Err()
	}
	step.Rows = step.Rows[:0]
	for i := from; i < to; i++ {
		step.Rows = append(step.Rows, whole.Rows[i%step.Total])
	}
	step.Padding = max(0, to-max(from, step.Total))
	return nil
}

// Close waits for reads ahead, which end early with the context.
func (p *Planner) Close() { p.chunks.Wait() }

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
