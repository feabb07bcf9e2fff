package serve

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"slices"
	"sync"
	"time"

	"github.com/samplestore/samplestore/sampler"
	"github.com/samplestore/samplestore/store"
)

// A servedStore is an open store, with the loaders whose positions a client keeps.
type servedStore struct {
	*store.Store
	mu      sync.Mutex // held from setting the positions until they are saved
	loaders map[string]*store.Loader
}

type positions map[string]sampler.Position

// runArgs are the arguments of every operation that saves or replaces the run state.
type runArgs struct {
	Positions positions `json:"positions"`
}

// withPositions moves the named loaders to where the trainer is, and then calls f.
func (s *servedStore) withPositions(args runArgs, f func() (any, error)) (any, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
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

type openArgs struct {
	Path        string  `json:"path"`
	ReadOnly    bool    `json:"read_only"`
	MustExist   bool    `json:"must_exist"`
	Keep        int     `json:"keep"`
	LockTimeout float64 `json:"lock_timeout"` // in seconds
}

func openStore(c *conn, args openArgs) (any, error) {
	st, err := store.Open(args.Path, &store.Options{
		ReadOnly: args.ReadOnly, MustExist: args.MustExist, Keep: args.Keep,
		LockTimeout: time.Duration(args.LockTimeout * float64(time.Second)),
	})
	if err != nil {
		return nil, err
	}
	return c.handles.add(&servedStore{Store: st, loaders: map[string]*store.Loader{}}), nil
}

func closeStore(c *conn, s *servedStore, args runArgs) (any, error) {
	defer c.handles.classes.Prune()
	_, err := s.withPositions(args, func() (any, error) { return nil, nil })
	return nil, errors.Join(err, s.Close())
}

func flush(_ *conn, s *servedStore, args runArgs) (any, error) {
	return s.withPositions(args, func() (any, error) { return nil, s.Flush() })
}

func list(_ *conn, s *servedStore, _ none) (any, error) {
	objects := [][2]string{}
	listed, err := s.List()
	for _, o := range listed {
		objects = append(objects, [2]string{o.Name, string(o.Kind)})
	}
	return objects, err
}

func contains(_ *conn, s *servedStore, args nameArgs) (any, error) {
	listed, err := s.List()
	return slices.ContainsFunc(listed, func(o store.Object) bool { return o.Name == args.Name }), err
}

type removeArgs struct {
	Name   string `json:"name"`
	Force  bool   `json:"force"`
	Loader bool   `json:"loader"`
}

// remove reports whether it was a loader that went.
func remove(c *conn, s *servedStore, args removeArgs) (any, error) {
	defer c.handles.classes.Prune()
	s.mu.Lock()
	defer s.mu.Unlock()
	var missing error
	if !args.Loader {
		if missing = s.Remove(args.Name, &store.RemoveOptions{Force: args.Force}); !errors.Is(missing, store.ErrNotFound) {
			return false, missing
		}
	}
	if err := s.RemoveLoader(args.Name); errors.Is(err, store.ErrNotFound) {
		return nil, cmp.Or(missing, err)
	} else if err != nil {
		return nil, err
	}
	delete(s.loaders, args.Name)
	return true, nil
}

type checkpointResult struct {
	*store.Checkpoint
	Handle handle `json:"handle"`
	// Positions are those of the open loaders, after a resume or rollback.
	Positions positions `json:"positions,omitempty"`
}

func (c *conn) describeCheckpoint(cp *store.Checkpoint) checkpointResult {
	return checkpointResult{Checkpoint: cp, Handle: c.handles.add(cp)}
}

type checkpointArgs struct {
	runArgs
	Step  int      `json:"step"`
	Name  string   `json:"name"`
	Blobs []string `json:"blobs"`
}

func checkpoint(c *conn, s *servedStore, args checkpointArgs) (any, error) {
	blobs := map[string]io.Reader{}
	for _, name := range args.Blobs {
		blobs[name] = &input{conn: c, name: "blob " + name}
	}
	return s.withPositions(args.runArgs, func() (any, error) {
		cp, err := s.Checkpoint(store.CheckpointOptions{Step: args.Step, Name: args.Name, Blobs: blobs})
		if err != nil {
			return nil, err
		}
		return c.describeCheckpoint(cp), nil
	})
}

func checkpoints(c *conn, s *servedStore, _ none) (any, error) {
	all := []checkpointResult{}
	for _, cp := range s.Checkpoints() {
		all = append(all, c.describeCheckpoint(cp))
	}
	return all, nil
}

// whichArgs name a checkpoint as storectl does: by id, by name or as "latest".
type whichArgs struct {
	runArgs
	Checkpoint string `json:"checkpoint"`
}

func removeCheckpoint(_ *conn, s *servedStore, args whichArgs) (any, error) {
	cp, err := s.FindCheckpoint(args.Checkpoint)
	if err != nil {
		return nil, err
	}
	return nil, s.RemoveCheckpoint(cp.ID)
}

func resume(c *conn, s *servedStore, args runArgs) (any, error) { return s.restore(c, args, s.Resume) }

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
		result := c.describeCheckpoint(cp)
		result.Positions = positions{}
		for name, l := range s.loaders {
			result.Positions[name] = l.Position()
		}
		return result, nil
	})
}

func blobs(_ *conn, cp *store.Checkpoint, _ none) (any, error) { return cp.Blobs() }

type nameArgs struct {
	Name string `json:"name"`
}

func blob(c *conn, cp *store.Checkpoint, args nameArgs) (any, error) {
	r, err := cp.Blob(args.Name)
	for more := true; err == nil && more; {
		err = c.sendPart(true, func(memory []byte) ([]byte, error) {
			out := bytes.NewBuffer(memory[:0])
			n, err := io.Copy(out, io.LimitReader(r, partSize))
			more = n == partSize
			return out.Bytes(), err
		})
	}
	return nil, err
}
