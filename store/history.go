package store

import (
	"iter"
	"slices"

	"github.com/samplestore/samplestore/internal/blocks"
)

// checkpointEntry is a checkpoint as the history lists it.
type checkpointEntry struct {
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

func (e checkpointEntry) key() int { return e.ID }

func (e *checkpointEntry) resumes() bool {
	return e.Origin != OriginAutomatic && e.Origin != OriginSalvaged
}

func (e *checkpointEntry) counted() bool { return e.Name == "" && e.Origin == OriginCheckpoint }

func (e *checkpointEntry) derived() bool {
	return e.Origin == OriginRollback || e.Origin == OriginAmend
}

// redundant reports whether e is a copy of another checkpoint, or an amendment that later ones carry on.
func (e *checkpointEntry) redundant() bool {
	return e.Origin == OriginRollback || e.Origin == OriginAmend && !e.Abandoned
}

// hasModel is false for the checkpoint with which Resume starts a run, and for its amendments.
func (e *checkpointEntry) hasModel() bool { return e.Step != 0 || !e.Blobs.IsZero() }

// history lists the checkpoints, oldest first. Its methods return a new history.
type history struct{ paged[int, checkpointEntry] }

func (h history) empty() bool { return len(h.paged) == 0 }

func (h history) newestFirst() iter.Seq[*checkpointEntry] {
	return func(yield func(*checkpointEntry) bool) {
		for _, page := range slices.Backward(h.paged) {
			for i := len(page.entries) - 1; i >= 0; i-- {
				if !yield(&page.entries[i]) {
					return
				}
			}
		}
	}
}

// find returns the newest checkpoint that passes a test, or nil.
func (h history) find(test func(*checkpointEntry) bool) *checkpointEntry {
	for e := range h.newestFirst() {
		if test(e) {
			return e
		}
	}
	return nil
}

// resumable returns the checkpoint that Resume picks, or nil.
func (h history) resumable() *checkpointEntry {
	return h.find((*checkpointEntry).resumes)
}

// drop removes checkpoints. Their children then have their parents, and the automatic ones that continued them their blobs.
func (h history) drop(entries ...*checkpointEntry) history {
	if len(entries) == 0 {
		return h
	}
	dropped, oldest := map[int]*checkpointEntry{}, entries[0].ID
	for _, e := range entries {
		dropped[e.ID], oldest = e, min(oldest, e.ID)
	}
	return history{h.edit(func(e *checkpointEntry) bool {
		return e.ID >= oldest && (dropped[e.ID] != nil || dropped[e.Parent] != nil)
	}, func(e *checkpointEntry) bool {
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

// follow marks as abandoned just those checkpoints that are not id and did not lead to it.
func (h history) follow(id int) history {
	wrong := map[int]bool{}
	for e := range h.newestFirst() {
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
	return history{h.edit(func(e *checkpointEntry) bool { return wrong[e.ID] }, func(e *checkpointEntry) bool {
		e.Abandoned = !e.Abandoned
		return true
	})}
}

// surplus returns all but keep of the checkpoints in a class: abandoned ones go first, and then the oldest.
func (h history) surplus(keep int, class func(*checkpointEntry) bool) []*checkpointEntry {
	var followed, abandoned []*checkpointEntry
	for e := range h.newestFirst() {
		switch {
		case !class(e):
		case e.Abandoned:
			abandoned = append(abandoned, e)
		default:
			followed = append(followed, e)
		}
	}
	all := append(followed, abandoned...)
	return all[min(keep, len(all)):]
}

// retain applies retention after a new checkpoint. Rollbacks, amendments and
// automatic checkpoints do not count, and go once keep counted checkpoints have followed them.
func (h history) retain(keep int) history {
	if keep < 0 {
		return h
	}
	expired := h.surplus(keep, (*checkpointEntry).counted)
	for e := range h.newestFirst() {
		if e.counted() {
			keep--
		} else if keep <= 0 && e.Name == "" && e.Origin != OriginSalvaged {
			expired = append(expired, e)
		}
	}
	return h.drop(expired...)
}
