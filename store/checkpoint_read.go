package store

import (
	"fmt"
	"io"
	"strconv"
	"time"

	"github.com/samplestore/samplestore/codec"
	"github.com/samplestore/samplestore/internal/blob"
	"github.com/samplestore/samplestore/internal/blocks"
	"github.com/samplestore/samplestore/internal/errs"
	"github.com/samplestore/samplestore/internal/reservoir"
	"github.com/samplestore/samplestore/internal/state"
)

// BlobStats describe a blob.
type BlobStats = blob.Stats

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

func (s *Store) describe(e *state.Checkpoint) *Checkpoint {
	return &Checkpoint{e.ID, e.Step, e.Name, time.Unix(0, e.Time), e.Origin, e.From, e.Abandoned, nil, s, e.Head, e.Blobs}
}

// Checkpoints lists the kept checkpoints, oldest first.
func (s *Store) Checkpoints() []*Checkpoint {
	s.keeper.Lock()
	defer s.keeper.Unlock()
	var list []*Checkpoint
	for e := range s.keeper.Saved.History.All() {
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
	e, err := s.keeper.Checkpoint(id)
	if err != nil {
		return err
	}
	if e == s.keeper.Saved.History.Resumable() {
		return errs.Errorf(errs.ErrInUse, "checkpoint %d is where the run resumes; roll back to another first", id)
	}
	stage := s.file.Stage()
	defer stage.Release()
	next := s.keeper.Saved
	next.History = next.History.Drop(e)
	return s.keeper.Commit(stage, next)
}

// decoded is a manifest's body, which must not be changed.
type decoded[T any] struct {
	ref  blocks.Ref
	body T
}

// read runs fn under the store's lock, on one of a checkpoint's manifests.
func (d *decoded[T]) read(c *Checkpoint, ref blocks.Ref, fn func(T) error) (err error) {
	s := c.store
	if err := s.keeper.LockOpen(); err != nil {
		return err
	}
	defer s.keeper.Unlock()
	if _, err := s.keeper.Checkpoint(c.ID); err != nil && c.ID != 0 { // 0 is Resume's stand-in on a read-only store
		return err
	}
	if d.ref != ref {
		var body T
		err = s.file.Manifest(ref, &body)
		if err == nil {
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

func (c *Checkpoint) readHead(fn func(state.Head) error) error {
	return c.store.lastHead.read(c, c.head, fn)
}

// Loaders returns the state of each loader, by name.
func (c *Checkpoint) Loaders() (map[string]LoaderState, error) {
	states := map[string]LoaderState{}
	return states, c.readHead(func(state.Head) error {
		var own state.Head // since the caller may change the states' slices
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
	return stats, c.readHead(func(head state.Head) error {
		for _, r := range head.Reservoirs {
			m, err := reservoir.LoadManifest(c.store.file, r.Manifest)
			if err != nil {
				return errs.About(KindReservoir, r.Name, err)
			}
			stats[r.Name] = m.Header.Stats()
		}
		return nil
	})
}

// OpenReservoirAt opens a reservoir as it was at a checkpoint, for reading. Its random
// draws are those that followed the checkpoint. It keeps working after the checkpoint is dropped.
func OpenReservoirAt[T any](c *Checkpoint, name string, sampleCodec codec.Codec[T]) (*Reservoir[T], error) {
	var r *Reservoir[T]
	err := c.readHead(func(head state.Head) (err error) {
		ref := head.Reservoir(name)
		if ref.IsZero() {
			return errs.NotFoundf("it has no reservoir %q", name)
		}
		r, err = reservoir.OpenSaved(c.store.reservoirs, name, ref, sampleCodec)
		return err
	})
	return r, err
}

// Blobs describes each blob, by name.
func (c *Checkpoint) Blobs() (map[string]BlobStats, error) {
	stats := map[string]BlobStats{}
	return stats, c.store.lastBlobs.read(c, c.blobs, func(list []blob.Blob) error {
		for _, b := range list {
			stats[b.Name] = b.Stats()
		}
		return nil
	})
}

// Blob returns a reader of a blob, or ErrNotFound. It needs no
// closing, and keeps working if the checkpoint is dropped meanwhile.
func (c *Checkpoint) Blob(name string) (io.Reader, error) {
	var r io.Reader
	err := c.store.lastBlobs.read(c, c.blobs, func(list []blob.Blob) (err error) {
		r, err = blob.Open(c.store.file, c.blobs, list, name)
		return err
	})
	return r, err
}

// FindCheckpoint returns the checkpoint that a person means by ref: for "latest" the one that Resume
// would pick, else the one with this id, else the newest with this name. Failing that it is ErrNotFound.
func (s *Store) FindCheckpoint(ref string) (*Checkpoint, error) {
	s.keeper.Lock()
	defer s.keeper.Unlock()
	h := s.keeper.Saved.History
	if e := h.Lookup(ref); e != nil {
		return s.describe(e), nil
	}
	if h.Empty() {
		return nil, errs.NotFoundf("%s has no checkpoints", s.path)
	}
	atStep := func(e *state.Checkpoint) bool { return strconv.Itoa(e.Step) == ref && e.Origin != OriginAutomatic }
	if e := h.Find(atStep); e != nil {
		return nil, errs.NotFoundf("%s has no checkpoint %s; the one at step %[2]s has id %d", s.path, ref, e.ID)
	}
	return nil, errs.NotFoundf("%s has no checkpoint with id or name %q", s.path, ref)
}
