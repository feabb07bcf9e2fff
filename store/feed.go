package store

import (
	"context"
	"slices"

	"github.com/samplestore/samplestore/internal/feed"
	"github.com/samplestore/samplestore/internal/index"
	"github.com/samplestore/samplestore/sampler"
)

func init() {
	feed.Plan = func(ctx context.Context, loader any, steps feed.Steps) feed.Planner {
		return newPlanner(ctx, loader.(*Loader), steps)
	}
	feed.Lend = func(batch any, memory []byte) { batch.(*Batch).gather.Lent = memory }
	feed.Append = func(c *feed.Columns, batch any) { batch.(*Batch).appendTo(c) }
}

// A planner chooses the rows of a loader's steps, and has their chunks read ahead.
type planner struct {
	loader *Loader
	steps  feed.Steps // From is the place of the next
	chunks *preloader
}

func newPlanner(ctx context.Context, l *Loader, steps feed.Steps) *planner {
	return &planner{l, steps, &preloader{ctx: ctx, source: l.source, warming: map[Source]chan struct{}{}}}
}

func (p *planner) Next(step *feed.Step) (bool, error) {
	if ok, err := p.choose(step); !ok || p.loader.prefetch < 0 {
		return ok, err
	}
	if p.chunks.ahead.Moved {
		if err := p.chunks.follow(); err != nil {
			return false, err
		}
	}
	p.loader.source.warmUp(p.chunks)
	return true, nil
}

func (p *planner) choose(step *feed.Step) (ok bool, err error) {
	l, want := p.loader, &p.steps
	l.mu.Lock()
	defer l.mu.Unlock()
	for step.At = want.From; want.Epochs == 0 || step.At.Epoch < want.Epochs; step.At = step.Next {
		if step.Next, ok = l.stream.Next(&step.Draw, step.At, want.Shard); !ok {
			return false, l.stream.Err()
		}
		if want.Turns <= 1 || step.At.Step%want.Turns == want.Turn {
			want.From = step.Next
			l.stream.ReadAhead(&p.chunks.ahead)
			err := p.fill(step)
			return err == nil, err
		}
	}
	return false, nil
}

// fill adds the repeats that the steps ask for to a share.
func (p *planner) fill(step *feed.Step) error {
	l, shard := p.loader, p.steps.Shard
	if p.steps.Fill == "" || shard.World <= 1 {
		return nil
	}
	isShort := l.spec.Last == sampler.Short && l.spec.MaxSamples == 0 && step.Total < l.spec.Batch
	var from, to int
	switch {
	case isShort && p.steps.Fill == feed.FillShort:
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

func (p *planner) Close() { p.chunks.wait() }

func (b *Batch) appendTo(c *feed.Columns) {
	n := b.Len()
	rows, samples, classes, parts := extend(&c.Rows, n), extend(&c.Samples, n), extend(&c.Classes, n), extend(&c.Parts, n)
	keyEnds, sizes, keys := extend(&c.KeyEnds, n), extend(&c.Sizes, n), c.Keys
	set := func(i int, e index.Entry) {
		classes[i], samples[i], keys = int32(renumber(b.classIDs, e.Class)), int64(e.Samples), append(keys, e.Key...)
	}
	mixed := b.isMixed()
	clear(parts)
	for i, row := range b.rows {
		if mixed {
			set(i, b.mixedEntry(i))
			data := b.mixedData(i)
			parts[i], sizes[i], c.Data = int32(b.Part(i)), int64(len(data)), append(c.Data, data...)
		} else {
			classes[i], samples[i] = -1, 1
			if meta := b.gather.Meta(i); len(meta) > 0 {
				set(i, index.ParseEntry(meta))
			}
			sizes[i] = int64(len(b.gather.Data(i, i+1)))
		}
		rows[i], keyEnds[i] = int64(row), int64(len(keys))
	}
	if c.Keys = keys; mixed || n == 0 {
		return
	}
	data, spare := b.Bytes(), c.Data[len(c.Data):cap(c.Data)]
	if len(data) > 0 && len(data) <= len(spare) && &data[0] == &spare[0] {
		c.Data = c.Data[:len(c.Data)+len(data)]
	} else {
		c.Data = append(c.Data, data...)
	}
}

// extend lengthens a list by n, and returns the new part.
func extend[T any](list *[]T, n int) []T {
	from := len(*list)
	*list = slices.Grow(*list, n)[:from+n]
	return (*list)[from:]
}
