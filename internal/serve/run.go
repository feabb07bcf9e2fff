package serve

import (
	"sync"

	"github.com/samplestore/samplestore/internal/errs"
	"github.com/samplestore/samplestore/sampler"
	"github.com/samplestore/samplestore/store"
)

// A servedStore is an open store, with the loaders whose positions a client keeps.
type servedStore struct {
	*store.Store
	mu       sync.Mutex // guards the fields below it, and is held from setting the positions until they are taken
	loaders  map[string]*store.Loader
	lastCall int
	restored restoration // the latest
}

type positions map[string]sampler.Position

// A restoration is where a resume or rollback has put the open loaders.
type restoration struct {
	call      int
	positions positions
}

// runArgs are the arguments of every operation that saves or replaces the run state.
type runArgs struct {
	// Call numbers them. One that the client has abandoned must not take effect after a later one.
	Call      int       `json:"call"`
	Positions positions `json:"positions"`
}

// withPositions moves the named loaders to where the trainer is, and then calls f.
func (s *servedStore) withPositions(args runArgs, f func() (any, error)) (any, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if args.Call < s.lastCall {
		return nil, errs.Invalidf("call %d was abandoned", args.Call)
	}
	s.lastCall = args.Call
	for name, at := range args.Positions {
		if l := s.loaders[name]; l != nil {
			state := l.State()
			state.Position = at
			if err := l.SetState(state); err != nil {
				return nil, err
			}
		}
	}
	return f()
}

func setPositions(_ *conn, s *servedStore, args runArgs) (any, error) {
	return s.withPositions(args, func() (any, error) { return nil, nil })
}

func resume(c *conn, s *servedStore, args runArgs) (any, error) { return s.restore(c, args, s.Resume) }

func resumeAhead(c *conn, s *servedStore, args runArgs) (any, error) {
	return s.restore(c, args, s.ResumeAhead)
}

func rollback(c *conn, s *servedStore, args whichArgs) (any, error) {
	cp, err := s.FindCheckpoint(args.Checkpoint)
	if err != nil {
		return nil, err
	}
	return s.restore(c, args.runArgs, func() (*store.Checkpoint, error) { return s.Rollback(cp.ID) })
}

func (s *servedStore) restore(c *conn, args runArgs, goBack func() (*store.Checkpoint, error)) (any, error) {
	return s.withPositions(args, func() (any, error) {
		cp, err := goBack()
		if err != nil {
			return nil, err
		}
		s.restored = restoration{args.Call, positions{}}
		for name, l := range s.loaders {
			s.restored.positions[name] = l.Position()
		}
		result := c.describeCheckpoint(cp)
		result.Positions = s.restored.positions
		return result, nil
	})
}

type outcomeArgs struct {
	runArgs
	Of int `json:"of"`
}

// outcome returns the positions of a resume or rollback whose reply the client missed.
// If there are none, that call has done nothing, and never will.
func outcome(_ *conn, s *servedStore, args outcomeArgs) (any, error) {
	return s.withPositions(args.runArgs, func() (any, error) {
		if s.restored.call != args.Of {
			return positions{}, nil
		}
		return s.restored.positions, nil
	})
}
