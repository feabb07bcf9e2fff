package replica

import "github.com/samplestore/samplestore/internal/state"

// A descent is a root with all of its branches, for comparing it with another.
type descent struct {
	state.Root
	commits map[uint64]int // of each branch
}

func loadDescent(at Side) (descent, error) {
	d := descent{commits: map[uint64]int{}}
	if err := at.Manifest(at.Root, &d.Root); err != nil {
		return d, err
	}
	for _, ref := range d.Ancestry {
		var page []state.Branch
		if err := at.Manifest(ref, &page); err != nil {
			return d, err
		}
		d.add(page)
	}
	d.add(d.Lineage)
	return d, nil
}

func (d *descent) add(branches []state.Branch) {
	for _, b := range branches {
		d.commits[b.ID] = b.Commits
	}
}

// continues reports whether id is this state or one of its ancestors.
func (d *descent) continues(id state.Branch) bool { return d.commits[id.ID] >= id.Commits }

// related reports whether two states have an ancestor in common.
func (d *descent) related(other *descent) bool {
	for id := range d.commits {
		if other.commits[id] > 0 {
			return true
		}
	}
	return false
}
