package store

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/samplestore/samplestore/internal/blocks"
	"github.com/samplestore/samplestore/internal/errs"
	"github.com/samplestore/samplestore/internal/reservoir"
	"github.com/samplestore/samplestore/internal/state"
)

// SetAside is what Resume, Rollback or Amend took out of the run state, and no earlier checkpoint had.
type SetAside struct {
	// Checkpoint is the id of the automatic checkpoint that keeps it. Roll back to that to have it again.
	Checkpoint int `json:"checkpoint"`
	// Samples has, for each reservoir that had changed, how many samples it had been offered since.
	Samples map[string]int `json:"samples,omitempty"`
	// Steps has, for each loader that had moved, the step that it had reached.
	Steps map[string]int `json:"steps,omitempty"`
}

// String describes it in a line for a log.
func (a *SetAside) String() string {
	if a == nil {
		return "nothing was set aside"
	}
	var parts []string
	for _, name := range sortedKeys(a.Samples) {
		switch n := a.Samples[name]; n {
		case 0:
			parts = append(parts, fmt.Sprintf("a change to reservoir %q", name))
		case 1:
			parts = append(parts, fmt.Sprintf("1 sample of reservoir %q", name))
		default:
			parts = append(parts, fmt.Sprintf("%d samples of reservoir %q", n, name))
		}
	}
	for _, name := range sortedKeys(a.Steps) {
		parts = append(parts, fmt.Sprintf("loader %q at step %d", name, a.Steps[name]))
	}
	return fmt.Sprintf("set aside as checkpoint %d: %s", a.Checkpoint, errs.FirstFew(parts))
}

// setAside keeps the head replaced as an automatic checkpoint of next, if it has samples or positions that the head kept lacks.
func (s *Store) setAside(next *state.Saved, replaced, kept blocks.Ref) *SetAside {
	var old, other state.Head
	if errors.Is(s.file.Manifest(replaced, &old), ErrCorrupt) {
		return nil // nothing could be read from a copy of it
	}
	_ = s.file.Manifest(kept, &other) // if it is damaged, it has nothing
	a := &SetAside{Samples: reservoir.SamplesBeyond(s.file, old, other), Steps: stepsBeyond(old, other)}
	if len(a.Samples)+len(a.Steps) == 0 {
		return nil
	}
	a.Checkpoint = next.Preserve(replaced, len(a.Samples) == 0)
	return a
}

func stepsBeyond(head, other state.Head) map[string]int {
	steps := map[string]int{}
	for _, l := range head.Loaders {
		kept := other.Loader(l.Name)
		if l.State.Position.Step > 0 && (kept == nil || kept.State.Position != l.State.Position) {
			steps[l.Name] = l.State.Position.Step
		}
	}
	return steps
}

func sortedKeys[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }
