package remote

import (
	"context"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"
)

const (
	parallelReads  = 16
	parallelWrites = 6
	// workerMemory bounds the buffers of a workerPool's jobs. A larger job runs alone.
	workerMemory = 128 << 20
)

// A workerPool runs jobs in parallel, starts them in order, and stops at the first failure.
type workerPool struct {
	ctx    context.Context
	group  *errgroup.Group
	memory *semaphore.Weighted
}

func newWorkerPool(ctx context.Context, size int) workerPool {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(size)
	return workerPool{ctx, group, semaphore.NewWeighted(workerMemory)}
}

// start waits until there is room for a job that needs some bytes of memory.
func (p workerPool) start(bytes int, job func(context.Context) error) {
	weight := int64(min(bytes, workerMemory))
	err := p.memory.Acquire(p.ctx, weight)
	p.group.Go(func() error {
		if err != nil {
			return err
		}
		defer p.memory.Release(weight)
		return job(p.ctx)
	})
}

func (p workerPool) wait() error { return p.group.Wait() }
