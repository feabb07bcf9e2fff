package state

import (
	"crypto/rand"
	"encoding/binary"
	"slices"

	"github.com/samplestore/samplestore/internal/blocks"
)

// A Branch is the commits of one writing Open. A saved state's id is its last branch with that
// count, and its ancestors are the lower counts and the earlier branches. So two copies of a store
// can tell whether one continues the other.
type Branch struct {
	_msgpack struct{} `msgpack:",as_array"` //nolint:unused // read by msgpack
	ID       uint64
	Commits  int
}

// MaxLineage bounds the branches in the root, which every commit rewrites. Tests lower it.
var MaxLineage = 4096

func newBranch() uint64 {
	var id [8]byte
	_, _ = rand.Read(id[:]) // it never fails
	return binary.LittleEndian.Uint64(id[:])
}

// countCommit gives the state the next id on a branch. The older half of a full lineage moves to a page.
func (m *Root) countCommit(w blocks.ManifestWriter, on uint64) error {
	if len(m.Lineage) >= MaxLineage {
		half := len(m.Lineage) / 2
		page, err := w.PutManifest(m.Lineage[:half])
		if err != nil {
			return err
		}
		m.Ancestry = append(slices.Clone(m.Ancestry), page)
		m.Lineage = m.Lineage[half:]
	}
	m.Lineage = slices.Clone(m.Lineage)
	if len(m.Lineage) == 0 || m.ID().ID != on {
		m.Lineage = append(m.Lineage, Branch{ID: on})
	}
	m.Lineage[len(m.Lineage)-1].Commits++
	return nil
}

// ID identifies the saved state. It is zero if nothing was saved.
func (m *Root) ID() Branch {
	if len(m.Lineage) == 0 {
		return Branch{}
	}
	return m.Lineage[len(m.Lineage)-1]
}

// LastWork identifies the newest state, this one or an ancestor, that did more than resume or read.
func (m *Root) LastWork() Branch {
	if m.IdleSince != nil {
		return *m.IdleSince
	}
	return m.ID()
}
