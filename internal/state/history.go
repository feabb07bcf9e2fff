package state

import (
	"iter"
	"slices"
	"strconv"
	"strings"

	"github.com/samplestore/samplestore/internal/blocks"
	"github.com/samplestore/samplestore/internal/errs"
)

// Checkpoint is a checkpoint as the history lists it.
type Checkpoint struct {
	ID     int    `msgpack:"id"`
	Step   int    `msgpack:"step"`
	Name   string `msgpack:"name,omitempty"`
	Time   int64  `msgpack:"time"` // Unix, in nanoseconds
	Origin Origin `msgpack:"origin"`
	From   int    `msgpack:"from,omitempty"`
	// Parent is the newest kept checkpoint that led to this one, or 0. A partial pull may have left it out.
	Parent    int        `msgpack:"parent,omitempty"`
	Abandoned bool       `msgpack:"abandoned,omitempty"`
	Datasets  []string   `msgpack:"datasets,omitempty"` // that its loaders read
	Head      blocks.Ref `msgpack:"head"`
	Blobs     blocks.Ref `msgpack:"blobs"`
	// OnlyPositions marks an automatic checkpoint that keeps no samples of its own.
	OnlyPositions bool `msgpack:"only_positions,omitempty"`
}

func (e Checkpoint) key() int { return e.ID }

// Resumes reports whether Resume may pick e.
func (e *Checkpoint) Resumes() bool {
	return e.Origin != OriginAutomatic && e.Origin != OriginSalvaged
}

// Counted reports whether retention counts e.
func (e *Checkpoint) Counted() bool { return e.Name == "" && e.Origin == OriginCheckpoint }

func (e *Checkpoint) derived() bool {
	return e.Origin == OriginRollback || e.Origin == OriginAmend
}

// redundant reports whether e is a copy of another checkpoint, or an amendment that later ones carry on.
func (e *Checkpoint) redundant() bool {
	return e.Origin == OriginRollback || e.Origin == OriginAmend && !e.Abandoned
}

// HasModel is false for the checkpoint with which Resume starts a run, and for its amendments.
func (e *Checkpoint) HasModel() bool { return e.Step != 0 || !e.Blobs.IsZero() }

// History lists the checkpoints, oldest first. Its methods return a new history.
type History struct{ List[int, Checkpoint] }

// Empty reports whether there is no checkpoint.
func (h History) Empty() bool { return len(h.List) == 0 }

// NewestFirst yields the checkpoints, which must not be changed.
func (h History) NewestFirst() iter.Seq[*Checkpoint] {
	return func(yield func(*Checkpoint) bool) {
		for _, page := range slices.Backward(h.List) {
			for i := len(page.entries) - 1; i >= 0; i-- {
				if !yield(&page.entries[i]) {
					return
				}
			}
		}
	}
}

// Find returns the newest checkpoint that passes a test, or nil.
func (h History) Find(test func(*Checkpoint) bool) *Checkpoint {
	for e := range h.NewestFirst() {
		if test(e) {
			return e
		}
	}
	return nil
}

// Resumable returns the checkpoint that Resume picks, or nil.
func (h History) Resumable() *Checkpoint {
	return h.Find((*Checkpoint).Resumes)
}

// Lookup returns the checkpoint that a person means by ref, or nil: see store.Store.FindCheckpoint.
func (h History) Lookup(ref string) *Checkpoint {
	if ref == Latest {
		return h.Resumable()
	}
	if id, _ := strconv.Atoi(ref); strconv.Itoa(id) == ref && h.Get(id) != nil {
		return h.Get(id)
	}
	return h.Find(func(e *Checkpoint) bool { return ref != "" && e.Name == ref })
}

// Drop removes checkpoints. Their children then have their parents, and the automatic ones that continued them their blobs.
func (h History) Drop(entries ...*Checkpoint) History {
	if len(entries) == 0 {
		return h
	}
	dropped, oldest := map[int]*Checkpoint{}, entries[0].ID
	for _, e := range entries {
		dropped[e.ID], oldest = e, min(oldest, e.ID)
	}
	return History{h.Edit(func(e *Checkpoint) bool {
		return e.ID >= oldest && (dropped[e.ID] != nil || dropped[e.Parent] != nil)
	}, func(e *Checkpoint) bool {
		if dropped[e.ID] != nil {
			return false
		}
		if from := dropped[e.From]; from != nil && e.Origin == OriginAutomatic {
			e.Blobs = from.Blobs
		}
		for parent := dropped[e.Parent]; parent != nil && parent.Parent < parent.ID; parent = dropped[e.Parent] {
			e.Parent = parent.Parent
		}
		return true
	})}
}

// Follow marks as abandoned just those checkpoints that are not id and did not lead to it.
func (h History) Follow(id int) History {
	wrong := map[int]bool{}
	for e := range h.NewestFirst() {
		if e.ID < id {
			break // one on the way is missing, so nothing new is known of the older ones
		}
		if e.Origin != OriginAutomatic && e.Abandoned != (e.ID != id) {
			wrong[e.ID] = true
		}
		if e.ID == id {
			id = e.Parent
		}
	}
	return History{h.Edit(func(e *Checkpoint) bool { return wrong[e.ID] }, func(e *Checkpoint) bool {
		e.Abandoned = !e.Abandoned
		return true
	})}
}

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

// Latest stands for the checkpoint that Resume would pick.
const Latest = "latest"

// CheckCheckpointName refuses a name by which FindCheckpoint could find another checkpoint.
func CheckCheckpointName(name string) error {
	switch {
	case name == Latest:
		return errs.Invalidf("a checkpoint cannot be named %q, which always means the newest; leave the name out", name)
	case strings.Trim(name, "0123456789") == "":
		return errs.Invalidf("the checkpoint name %.80q would be taken for an id; add a word, as in \"step-%.80s\"", name, name)
	}
	return CheckName(name)
}

// BlobList returns the checkpoint's list of blobs as an object. Its manifest is zero if there are none.
func (e *Checkpoint) BlobList() Object { return Object{Kind: KindBlob, Manifest: e.Blobs} }
