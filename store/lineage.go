package store

import (
	"crypto/rand"
	"encoding/binary"
	"slices"

	"github.com/samplestore/samplestore/internal/blocks"
	"github.com/samplestore/samplestore/store/internal/replica"
)

// A branch is the commits of one writing Open. A saved state's id is its last branch with that
// count, and its ancestors are the lower counts and the earlier branches. So two copies of a store
// can tell whether one continues the other.
type branch struct {
	_msgpack struct{} `msgpack:",as_array"` //nolint:unused // read by msgpack
	ID       uint64
	Commits  int
}

// maxLineage bounds the branches in the root, which every commit rewrites. Tests lower it.
var maxLineage = 4096

func newBranch() uint64 {
	var id [8]byte
	_, _ = rand.Read(id[:]) // it never fails
	return binary.LittleEndian.Uint64(id[:])
}

// countCommit gives the state the next id on a branch. The older half of a full lineage moves to a page.
func (m *rootManifest) countCommit(w blocks.ManifestWriter, on uint64) error {
	if len(m.Lineage) >= maxLineage {
		half := len(m.Lineage) / 2
		page, err := w.PutManifest(m.Lineage[:half])
		if err != nil {
			return err
		}
		m.Ancestry = append(slices.Clone(m.Ancestry), page)
		m.Lineage = m.Lineage[half:]
	}
	m.Lineage = slices.Clone(m.Lineage)
	if len(m.Lineage) == 0 || m.id().ID != on {
		m.Lineage = append(m.Lineage, branch{ID: on})
	}
	m.Lineage[len(m.Lineage)-1].Commits++
	return nil
}

// id identifies the saved state. It is zero if nothing was saved.
func (m *rootManifest) id() branch {
	if len(m.Lineage) == 0 {
		return branch{}
	}
	return m.Lineage[len(m.Lineage)-1]
}

// lastWork identifies the newest state, this one or an ancestor, that did more than resume or read.
func (m *rootManifest) lastWork() branch {
	if m.IdleSince != nil {
		return *m.IdleSince
	}
	return m.id()
}

// A descent is a root with all of its branches, for comparing it with another.
type descent struct {
	rootManifest
	commits map[uint64]int // of each branch
}

func loadDescent(state replica.State) (descent, error) {
	d := descent{commits: map[uint64]int{}}
	if err := state.Manifest(state.Root, &d.rootManifest); err != nil {
		return d, err
	}
	for _, ref := range d.Ancestry {
		var page []branch
		if err := state.Manifest(ref, &page); err != nil {
			return d, err
		}
		d.add(page)
	}
	d.add(d.Lineage)
	return d, nil
}

func (d *descent) add(branches []branch) {
	for _, b := range branches {
		d.commits[b.ID] = b.Commits
	}
}

// continues reports whether id is this state or one of its ancestors.
func (d *descent) continues(id branch) bool { return d.commits[id.ID] >= id.Commits }

// related reports whether two states have an ancestor in common.
func (d *descent) related(other *descent) bool {
	for id := range d.commits {
		if other.commits[id] > 0 {
			return true
		}
	}
	return false
}
