package store

import (
	"strconv"

	"github.com/samplestore/samplestore/internal/errs"
	"github.com/samplestore/samplestore/internal/state"
)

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
