package serve

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/samplestore/samplestore/store"
)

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
		missing = s.Remove(args.Name, &store.RemoveOptions{Force: args.Force})
		if !errors.Is(missing, store.ErrNotFound) {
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

type nameArgs struct {
	Name string `json:"name"`
}

func abortStore(c *conn, s *servedStore, _ none) (any, error) {
	defer c.handles.classes.Prune()
	return nil, s.Abort()
}

func keep(_ *conn, s *servedStore, _ none) (any, error) { return s.Keep(), nil }
