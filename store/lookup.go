package store

import (
	"strconv"
	"strings"

	"github.com/samplestore/samplestore/internal/errs"
)

const latest = "latest"

// checkCheckpointName refuses a name by which FindCheckpoint could find another checkpoint.
func checkCheckpointName(name string) error {
	switch {
	case name == latest:
		return errs.Invalidf("a checkpoint cannot be named %q, which always means the newest; leave the name out", name)
	case strings.Trim(name, "0123456789") == "":
		return errs.Invalidf("the checkpoint name %.80q would be taken for an id; add a word, as in \"step-%.80s\"", name, name)
	}
	return checkName(name)
}

// FindCheckpoint returns the checkpoint that a person means by ref: for "latest" the one that Resume
// would pick, else the one with this id, else the newest with this name. Failing that it is ErrNotFound.
func (s *Store) FindCheckpoint(ref string) (*Checkpoint, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	h := s.saved.history
	var e *checkpointEntry
	if id, _ := strconv.Atoi(ref); strconv.Itoa(id) == ref {
		e = h.get(id)
	}
	if ref == latest {
		e = h.resumable()
	} else if e == nil && ref != "" {
		e = h.find(func(e *checkpointEntry) bool { return e.Name == ref })
	}
	if e != nil {
		return s.describe(e), nil
	}
	if h.empty() {
		return nil, errs.NotFoundf("%s has no checkpoints", s.path)
	}
	if e = h.find(func(e *checkpointEntry) bool { return strconv.Itoa(e.Step) == ref && e.Origin != OriginAutomatic }); e != nil {
		return nil, errs.NotFoundf("%s has no checkpoint %s; the one at step %[2]s has id %d", s.path, ref, e.ID)
	}
	return nil, errs.NotFoundf("%s has no checkpoint with id or name %q", s.path, ref)
}

// RemoveLoader deletes a loader's position. It stays in the checkpoints that have it.
func (s *Store) RemoveLoader(name string) error {
	if s.file.ReadOnly() {
		return ErrReadOnly
	}
	if err := s.lockTurn(); err != nil {
		return err
	}
	defer s.unlockTurn()
	if s.run.damage != nil {
		return s.run.damage
	}
	if s.run.cursors[name] == nil {
		return errs.NotFoundf("%s has no loader %q", s.path, name)
	}
	return removePart(s.run.cursors, name, s.flush)
}
