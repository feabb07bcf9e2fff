package audit

import (
	"fmt"
	"slices"

	"github.com/samplestore/samplestore/internal/blocks"
	"github.com/samplestore/samplestore/internal/state"
)

// A Mender writes a new store from the file of its checker, and keeps its first failure there.
type Mender struct {
	*Checker
	Out   *state.Keeper
	Stage *blocks.Stage // is committed with the final state
	// Names are those that are taken in the new store.
	Names map[string]bool
	// Orphans says that an object's manifest may be lost, so that stray blocks are worth adopting.
	Orphans bool
}

// Lost returns a copy of damage with an outcome in which the new store lacks something.
func Lost(damage []Damage, format string, args ...any) []Damage {
	damage = Repaired(damage, format, args...)
	for i := range damage {
		damage[i].Lost = true
	}
	return damage
}

// Repaired returns a copy of damage with an outcome.
func Repaired(damage []Damage, format string, args ...any) []Damage {
	damage = slices.Clone(damage)
	for i := range damage {
		damage[i].Outcome = fmt.Sprintf(format, args...)
	}
	return damage
}

// Keep copies something that is intact.
func (m *Mender) Keep(ref blocks.Ref) blocks.Ref {
	if m.Err == nil {
		m.Err = m.Stage.Copy(m.Ctx, m.File, ref, nil)
	}
	return ref
}

// Put stages a manifest.
func (m *Mender) Put(manifest any) blocks.Ref {
	ref, err := m.Stage.PutManifest(manifest)
	m.Fail(err)
	return ref
}

// FreshName returns base, or base with a number, so that it is no other object's name.
func (m *Mender) FreshName(base string) string {
	if len(base) > state.MaxNameSize-20 {
		base = "recovered"
	}
	name := base
	for n := 2; m.Names[name]; n++ {
		name = fmt.Sprintf("%s-%d", base, n)
	}
	m.Names[name] = true
	return name
}
