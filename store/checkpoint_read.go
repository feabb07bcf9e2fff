package store

import (
	"fmt"
	"runtime"
	"slices"
	"time"

	"github.com/samplestore/samplestore/codec"
	"github.com/samplestore/samplestore/internal/ondisk"
	"github.com/samplestore/samplestore/store/internal/blocks"
	"github.com/samplestore/samplestore/store/internal/segments"
)

// An Origin says which call made a checkpoint.
type Origin string

// The origins of a checkpoint. Retention counts only the first.
const (
	OriginCheckpoint Origin = "checkpoint"
	OriginRollback   Origin = "rollback"
	OriginAmend      Origin = "amend"
	// OriginAutomatic is the run state that the last Resume, Rollback or Amend replaced. Resume never picks it.
	OriginAutomatic Origin = "automatic"
	// OriginSalvaged is what Salvage could keep of a damaged checkpoint. Resume never picks it.
	OriginSalvaged Origin = "salvaged"
)

// A Checkpoint describes a kept run state. Its methods read it
// without disturbing the live one, and give ErrNotFound once it has been dropped.
type Checkpoint struct {
	ID     int       `json:"id"` // from 1, and never reused
	Step   int       `json:"step"`
	Name   string    `json:"name,omitempty"`
	Time   time.Time `json:"time"`
	Origin Origin    `json:"origin"`
	// From is the checkpoint that this one copies or continues, unless it is of OriginCheckpoint.
	From int `json:"from,omitempty"`
	// Abandoned is set once the run has rolled back to before it.
	Abandoned bool `json:"abandoned,omitempty"`

	store       *Store
	head, blobs blocks.Ref
}

func (s *Store) describe(e *checkpointEntry) *Checkpoint {
	return &Checkpoint{e.ID, e.Step, e.Name, time.Unix(0, e.Time), e.Origin, e.From, e.Abandoned, s, e.Head, e.Blobs}
}

func (s *Store) entry(id int) (*checkpointEntry, error) {
	if e := s.saved.history.find(func(e *checkpointEntry) bool { return e.ID == id }); e != nil {
		return e, nil
	}
	return nil, errorf(ErrNotFound, "%s has no checkpoint %d", s.path, id)
}

// Checkpoints lists the kept checkpoints, oldest first.
func (s *Store) Checkpoints() []*Checkpoint {
	s.mu.Lock()
	defer s.mu.Unlock()
	var list []*Checkpoint
	for e := range s.saved.history.newestFirst() {
		list = append(list, s.describe(e))
	}
	slices.Reverse(list)
	return list
}

// RemoveCheckpoint drops a checkpoint, named or not. The one that Resume would pick is ErrInUse.
func (s *Store) RemoveCheckpoint(id int) error {
	if err := s.lock(); err != nil {
		return err
	}
	defer s.mu.Unlock()
	e, err := s.entry(id)
	if err != nil {
		return err
	}
	if e == s.saved.history.resumable() {
		return errorf(ErrInUse, "checkpoint %d is where the run resumes; roll back to another first", id)
	}
	stage := s.file.Stage()
	defer stage.Release()
	next := s.saved
	next.history = next.history.without(func(e *checkpointEntry) bool { return e.ID == id })
	return s.commit(stage, next)
}

// read runs fn under the store's lock, with one of the checkpoint's manifests decoded into body.
func (c *Checkpoint) read(ref blocks.Ref, body any, fn func() error) error {
	s := c.store
	if err := s.lock(); err != nil {
		return err
	}
	defer s.mu.Unlock()
	if _, err := s.entry(c.ID); err != nil && c.ID != 0 { // 0 is Resume's stand-in on a read-only store
		return err
	}
	err := s.file.Manifest(ref, body)
	if err == nil {
		err = fn()
	}
	if err != nil {
		return fmt.Errorf("checkpoint %d: %w", c.ID, err)
	}
	return nil
}

// Loaders returns the state of each loader, by name.
func (c *Checkpoint) Loaders() (map[string]LoaderState, error) {
	var head headManifest
	states := map[string]LoaderState{}
	return states, c.read(c.head, &head, func() error {
		for _, l := range head.Loaders {
			states[l.Name] = l.State
		}
		return nil
	})
}

// Reservoirs describes each reservoir, by name.
func (c *Checkpoint) Reservoirs() (map[string]ReservoirStats, error) {
	var head headManifest
	stats := map[string]ReservoirStats{}
	return stats, c.read(c.head, &head, func() error {
		for _, r := range head.Reservoirs {
			var m reservoirManifest
			if err := c.store.file.Manifest(r.Manifest, &m); err != nil {
				return about(KindReservoir, r.Name, err)
			}
			stats[r.Name] = m.Header.stats()
		}
		return nil
	})
}

// OpenReservoirAt opens a reservoir as it was at a checkpoint, for reading. Its random
// draws are those that followed the checkpoint. It keeps working after the checkpoint is dropped.
func OpenReservoirAt[T any](c *Checkpoint, name string, sampleCodec codec.Codec[T]) (*Reservoir[T], error) {
	codecName, err := nameOf(sampleCodec)
	if err != nil {
		return nil, about(KindReservoir, name, err)
	}
	var head headManifest
	var r *reservoir
	err = c.read(c.head, &head, func() error {
		i := slices.IndexFunc(head.Reservoirs, func(r savedReservoir) bool { return r.Name == name })
		if i < 0 {
			return errorf(ErrNotFound, "it has no reservoir %q", name)
		}
		r = newReservoir(c.store.file, name, head.Reservoirs[i].Manifest)
		loaded, err := loadContents(r.file, r.ref)
		if err != nil {
			return r.about(err)
		}
		r.readOnly = true
		r.replace(loaded)
		runtime.AddCleanup(r, (*segments.Set).Release, loaded.set)
		return r.about(ReservoirOptions{}.match(codecName, loaded.header))
	})
	if err != nil {
		return nil, err
	}
	return &Reservoir[T]{r, sampleCodec}, nil
}

// checkTree verifies manifests and all that they list. Of a reservoir's
// older segments it passes over those that spared reports, unless that is nil.
func (s *Store) checkTree(spared func(blocks.Ref) bool, refs ...blocks.Ref) error {
	if spared != nil && len(refs) > 0 && refs[0].Kind == ondisk.KindReservoir {
		newest := segments.Saved{Records: refs[:len(refs)/2], Slots: refs[len(refs)/2:]}.Newest(resumeCheckSize)
		refs = slices.DeleteFunc(refs, func(ref blocks.Ref) bool { return spared(ref) && !slices.Contains(newest, ref) })
	}
	for _, ref := range refs {
		var err error
		switch {
		case ref.IsZero():
		case ref.Kind == ondisk.KindManifest:
			var listed blocks.Refs
			if listed, err = s.file.Children(ref); err == nil {
				err = s.checkTree(spared, listed...)
			}
		default:
			err = s.file.Check(ref)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// resumeCheckSize is how much of the end of each reservoir Resume always checks.
const resumeCheckSize = 8 << 20

// inherited reports the blocks whose damage a step back from e would not escape: those that the run
// state before it has too, or all if there is none. They are checked as they are read.
func (s *Store) inherited(e *checkpointEntry) func(blocks.Ref) bool {
	before := s.saved.history.find(func(other *checkpointEntry) bool {
		return other.resumes() && other.ID < e.ID && other.Head != e.Head
	})
	if before == nil {
		return func(blocks.Ref) bool { return true }
	}
	held := map[blocks.Ref]bool{}
	_ = blocks.Walk(s.file, before.Head, held, func(blocks.Ref) error { return nil }) // damage there only spares less
	return func(ref blocks.Ref) bool { return held[ref] }
}
