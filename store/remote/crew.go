package remote

import (
	"context"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"
)

const (
	parallelReads  = 16
	parallelWrites = 6
	// crewMemory bounds the buffers of a crew's jobs. A larger job runs alone.
	crewMemory = 128 << 20
)

// A crew runs jobs in parallel, starts them in order, and stops at the first failure.
type crew struct {
	ctx    context.Context
	group  *errgroup.Group
	memory *semaphore.Weighted
}

func newCrew(ctx context.Context, size int) crew {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(size)
	return crew{ctx, group, semaphore.NewWeighted(crewMemory)}
}

// start waits until there is room for a job that needs some bytes of memory.
func (c crew) start(bytes int, job func(context.Context) error) {
	weight := int64(min(bytes, crewMemory))
	err := c.memory.Acquire(c.ctx, weight)
	c.group.Go(func() error {
		if err != nil {
			return err
		}
		defer c.memory.Release(weight)
		return job(c.ctx)
	})
}

func (c crew) wait() error { return c.group.Wait() }
