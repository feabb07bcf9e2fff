package store

import (
	"errors"
	"reflect"
	"slices"

	"github.com/samplestore/samplestore/store/internal/blocks"
	"github.com/samplestore/samplestore/store/internal/replica"
)

func init() {
	replica.Pin, replica.Errorf, replica.AboutFile = pinRoot, errorf, aboutFile
	replica.PlanPush, replica.PlanPull, replica.InPlace = planPush, planPull, inPlaceDatasets
}

func pinRoot(st any) (*blocks.File, blocks.Ref, func(), error) {
	s := st.(*Store)
	if err := s.lock(); err != nil {
		return nil, blocks.Ref{}, nil, err
	}
	defer s.mu.Unlock()
	p := s.pin(s.file.Root())
	return s.file, p.ref, p.release, nil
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

// continues reports whether id is this state or one of its ancestors.
func (m *rootManifest) continues(id branch) bool {
	return id.Commits == 0 || slices.ContainsFunc(m.Lineage, func(b branch) bool { return b.ID == id.ID && b.Commits >= id.Commits })
}

// onlyStartedOrRead reports whether next, with the run state c, adds no more to the saved state than
// the empty checkpoint of a first Resume, loaders at step 0, empty reservoirs, counts of draws, and
// positions that the next Resume would undo.
func (s *Store) onlyStartedOrRead(next *savedState, c *runCut) bool {
	if next.LastCheckpoint != s.saved.LastCheckpoint {
		e := next.history.resumable()
		if next.LastCheckpoint > 1 || !e.counted() || e.Step != 0 || !e.Blobs.IsZero() {
			return false
		}
	}
	var old headManifest
	return s.file.Manifest(s.saved.Head, &old) == nil && s.sameReservoirs(old.Reservoirs, c) &&
		(s.saved.history.resumable() != nil || sameLoaders(old, c.head.Loaders))
}

func sameLoaders(old headManifest, now []savedLoader) bool {
	now = slices.DeleteFunc(slices.Clone(now), func(l savedLoader) bool {
		return l.State.Position.Step == 0 && old.loader(l.Name) == nil
	})
	return slices.EqualFunc(old.Loaders, now, func(a, b savedLoader) bool { return reflect.DeepEqual(a, b) })
}

func (s *Store) sameReservoirs(old []savedReservoir, c *runCut) bool {
	before := map[string]blocks.Ref{}
	for _, r := range old {
		if before[r.Name] = r.Manifest; s.run.reservoirs[r.Name] == nil {
			return false
		}
	}
	for _, r := range c.reservoirs {
		var was struct {
			Header reservoirHeader `msgpack:"header"`
		}
		was.Header = r.header.emptied()
		err := s.file.Manifest(before[r.name], &was)
		if was.Header.Draws = r.header.Draws; err != nil || !reflect.DeepEqual(was.Header, r.header) {
			return false
		}
	}
	return true
}

func conflictf(format string, args ...any) error { return errorf(replica.ErrConflict, format, args...) }

func readRoots(local, remote replica.State) (ours, theirs rootManifest, err error) {
	if err = local.Manifest(local.Root, &ours); err == nil {
		err = remote.Manifest(remote.Root, &theirs)
	}
	return ours, theirs, err
}

// divergence describes two states that each have work that the other lacks.
func divergence(ours, theirs *rootManifest) string {
	for _, b := range ours.Lineage {
		if theirs.continues(branch{ID: b.ID, Commits: 1}) {
			return "the store and the remote have both changed since they were the same"
		}
	}
	return "the remote holds another store"
}

func planPush(local, remote replica.State, force, resend bool) (plan replica.Plan, err error) {
	ours, theirs, err := readRoots(local, remote)
	if force && resend && errors.Is(err, ErrCorrupt) {
		err = local.Manifest(local.Root, &ours)
	}
	if err != nil {
		return plan, err
	}
	hasTheirs, hasOurs := ours.continues(theirs.lastWork()), theirs.continues(ours.lastWork())
	whole := ours.Part == nil || ours.Part.id() == theirs.Part.id() || remote.Root.IsZero()
	same := theirs.continues(ours.id()) && ours.Part.id() == theirs.Part.id()
	switch {
	case resend && !whole:
		err = conflictf("the store is a partial pull, so it cannot resend everything")
	case hasTheirs && hasOurs && (same || !whole) && !remote.Root.IsZero() && !resend:
		// There is nothing new.
	case whole && (hasTheirs || force):
		if plan.Root = local.Root; local.Root.IsZero() {
			plan.Root, err = plan.PutManifest(ours)
		}
	case hasTheirs && ours.Part.Within == theirs.Part.id():
		return planMerge(local, remote)
	case hasOurs && !hasTheirs:
		err = conflictf("the remote has newer work than the store; pull first")
	case whole:
		err = conflictf("%s; push to another URL, or force the push to discard what only the remote has", divergence(&ours, &theirs))
	default:
		err = conflictf("the store is a partial pull, and would erase the remote's other work; push to another URL")
	}
	return plan, err
}

func planPull(local, remote replica.State, want replica.Selection, force bool) (plan replica.Plan, err error) {
	ours, theirs, err := readRoots(local, remote)
	if err != nil {
		return plan, err
	}
	// A partial copy may continue a state and yet lack some of it.
	covered := theirs.Part == nil || ours.lastWork().Commits == 0 ||
		ours.Part != nil && (ours.Part.ID == theirs.Part.ID || ours.Part.Within == theirs.Part.ID)
	switch {
	case force || covered && theirs.continues(ours.lastWork()):
	case ours.continues(theirs.lastWork()):
		return replica.Plan{Ahead: true}, checkHeld(local, want, ours.Part.id() == theirs.Part.id())
	case theirs.continues(ours.lastWork()):
		return plan, conflictf("the remote holds a partial pull, which lacks some of the store; pull to another path")
	default:
		return plan, conflictf("%s; pull to another path, or force the pull to discard what only the store has", divergence(&ours, &theirs))
	}
	chosen := &theirs
	if plan.Root = remote.Root; !everything(want) {
		chosen, err = choose(local, remote, want, &plan)
	}
	if err != nil || local.Root.IsZero() {
		return plan, err
	}
	if !force && ours.continues(theirs.id()) && ours.Part.id() == chosen.Part.id() {
		return replica.Plan{}, nil
	}
	plan.SameContents = slices.Equal(ours.Catalog, chosen.Catalog) && ours.Head == chosen.Head && slices.Equal(ours.History, chosen.History)
	return plan, nil
}

func inPlaceDatasets(state replica.State) (names []string, err error) {
	var root rootManifest
	var objects catalog
	if err := state.Manifest(state.Root, &root); err != nil {
		return nil, err
	}
	if err := objects.load(state, root.Catalog...); err != nil {
		return nil, err
	}
	for o := range objects.all() {
		var m struct {
			InPlace bool `msgpack:"in_place"`
		}
		if o.Kind == KindDataset {
			if err := state.Manifest(o.Manifest, &m); err != nil {
				return nil, about(o.Kind, o.Name, err)
			}
		}
		if m.InPlace {
			names = append(names, o.Name)
		}
	}
	return names, nil
}
