package store

import (
	"fmt"
	"runtime"
	"time"

	"github.com/samplestore/samplestore/codec"
	"github.com/samplestore/samplestore/internal/blocks"
	"github.com/samplestore/samplestore/internal/errs"
	"github.com/samplestore/samplestore/internal/reservoir/segments"
)

// An Origin says which call made a checkpoint.
type Origin string

// The origins of a checkpoint. Retention counts only the first.
const (
	OriginCheckpoint Origin = "checkpoint"
	OriginRollback   Origin = "rollback"
	OriginAmend      Origin = "amend"
	// OriginAutomatic is a run state that Resume, Rollback or Amend set aside. Resume never picks it.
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
	// Abandoned says that it did not lead to the present run, which has rolled back past it.
	Abandoned bool `json:"abandoned,omitempty"`
	// SetAside is set only in the result of a Resume, Rollback or Amend that undid something.
	SetAside *SetAside `json:"set_aside,omitempty"`

	store       *Store
	head, blobs blocks.Ref
}

func (s *Store) describe(e *checkpointEntry) *Checkpoint {
	return &Checkpoint{e.ID, e.Step, e.Name, time.Unix(0, e.Time), e.Origin, e.From, e.Abandoned, nil, s, e.Head, e.Blobs}
}

func (s *Store) entry(id int) (*checkpointEntry, error) {
	if e := s.saved.history.get(id); e != nil {
		return e, nil
	}
	return nil, errs.NotFoundf("%s has no checkpoint %d", s.path, id)
}

// Checkpoints lists the kept checkpoints, oldest first.
func (s *Store) Checkpoints() []*Checkpoint {
	s.mu.Lock()
	defer s.mu.Unlock()
	var list []*Checkpoint
	for e := range s.saved.history.all() {
		list = append(list, s.describe(e))
	}
	return list
}

// RemoveCheckpoint drops a checkpoint, named or not. The one that Resume would pick is ErrInUse.
func (s *Store) RemoveCheckpoint(id int) error {
	if err := s.lockTurn(); err != nil {
		return err
	}
	defer s.unlockTurn()
	e, err := s.entry(id)
	if err != nil {
		return err
	}
	if e == s.saved.history.resumable() {
		return errs.Errorf(errs.ErrInUse, "checkpoint %d is where the run resumes; roll back to another first", id)
	}
	stage := s.file.Stage()
	defer stage.Release()
	next := s.saved
	next.history = next.history.drop(e)
	return s.commit(stage, next)
}

// decoded is a manifest's body, which must not be changed.
type decoded[T any] struct {
	ref  blocks.Ref
	body T
}

// read runs fn under the store's lock, on one of a checkpoint's manifests.
func (d *decoded[T]) read(c *Checkpoint, ref blocks.Ref, fn func(T) error) (err error) {
	s := c.store
	if err := s.lock(); err != nil {
		return err
	}
	defer s.mu.Unlock()
	if _, err := s.entry(c.ID); err != nil && c.ID != 0 { // 0 is Resume's stand-in on a read-only store
		return err
	}
	if d.ref != ref {
		var body T
		if err = s.file.Manifest(ref, &body); err == nil {
			*d = decoded[T]{ref, body}
		}
	}
	if err == nil {
		err = fn(d.body)
	}
	return c.about(err)
}

func (c *Checkpoint) about(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("checkpoint %d: %w", c.ID, err)
}

func (c *Checkpoint) readHead(fn func(headManifest) error) error {
	return c.store.lastHead.read(c, c.head, fn)
}

// Loaders returns the state of each loader, by name.
func (c *Checkpoint) Loaders() (map[string]LoaderState, error) {
	states := map[string]LoaderState{}
	return states, c.readHead(func(headManifest) error {
		var own headManifest // since the caller may change the states' slices
		err := c.store.file.Manifest(c.head, &own)
		for _, l := range own.Loaders {
			states[l.Name] = l.State
		}
		return err
	})
}

// Reservoirs describes each reservoir, by name.
func (c *Checkpoint) Reservoirs() (map[string]ReservoirStats, error) {
	stats := map[string]ReservoirStats{}
	return stats, c.readHead(func(head headManifest) error {
		for _, r := range head.Reservoirs {
			var m reservoirManifest
			if err := c.store.file.Manifest(r.Manifest, &m); err != nil {
				return errs.About(KindReservoir, r.Name, err)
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
		return nil, errs.About(KindReservoir, name, err)
	}
	var r *reservoir
	err = c.readHead(func(head headManifest) (err error) {
		ref := head.reservoir(name)
		if ref.IsZero() {
			return errs.NotFoundf("it has no reservoir %q", name)
		}
		if r, err = c.store.loadReadOnly(name, ref); err != nil {
			return err
		}
		runtime.AddCleanup(r, (*segments.Set).Release, r.set)
		return r.about(ReservoirOptions{}.match(codecName, r.header))
	})
	if err != nil {
		return nil, err
	}
	return &Reservoir[T]{r, sampleCodec}, nil
}

// loadReadOnly returns a reservoir outside the run state. The caller must release its set.
func (s *Store) loadReadOnly(name string, manifest blocks.Ref) (*reservoir, error) {
	r := s.newReservoir(name, manifest)
	loaded, err := s.loadContents(manifest)
	if err != nil {
		return nil, r.about(err)
	}
	r.readOnly = true
	r.replace(loaded)
	return r, nil
}
