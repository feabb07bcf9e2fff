package upkeep

import (
	"slices"

	"github.com/samplestore/samplestore/internal/audit"
	"github.com/samplestore/samplestore/internal/blocks"
	"github.com/samplestore/samplestore/internal/ondisk"
	"github.com/samplestore/samplestore/internal/state"
)

// When a list is lost, the manifests that it named are strays. Each sort is known by a field that only it has.
const (
	sortRoot    = "lineage"
	sortCatalog = "kind"
	sortHistory = "origin"
	sortHead    = "loaders"
)

// strays returns the blocks that nothing found so far reaches, oldest first.
func (s *salvager) strays() []blocks.Ref {
	return slices.DeleteFunc(slices.Clone(s.remains.Blocks), func(ref blocks.Ref) bool { return s.reached[ref] })
}

// straysOf returns the intact stray manifests of one sort, oldest first.
func (s *salvager) straysOf(sort string) []blocks.Ref {
	return slices.DeleteFunc(s.strays(), func(ref blocks.Ref) bool {
		var body any
		if ref.Kind != ondisk.KindManifest || s.File.Manifest(ref, &body) != nil {
			return true
		}
		if list, _ := body.([]any); len(list) > 0 {
			body = list[0]
		}
		fields, _ := body.(map[string]any)
		_, has := fields[sort]
		return !has
	})
}

// adopt takes all the strays of one sort.
func (s *salvager) adopt(sort string) []blocks.Ref {
	refs := s.straysOf(sort)
	for _, ref := range refs {
		s.File.Reach(ref, s.reached)
	}
	return refs
}

// adoptNewest takes the last stray of one sort, which is zero if there is none.
func (s *salvager) adoptNewest(sort string) (ref blocks.Ref) {
	if refs := s.straysOf(sort); len(refs) > 0 {
		ref = refs[len(refs)-1]
	}
	s.File.Reach(ref, s.reached)
	return ref
}

// strayState checks the newest root that can be found in a file whose root pointer is lost.
func (v *inspector) strayState(remains blocks.Remains) *audit.Report {
	root := (&salvager{inspector: v, remains: remains, reached: map[blocks.Ref]bool{}}).adoptNewest(sortRoot)
	report := v.state(root)
	report.Checkpoint = 0
	if !root.IsZero() {
		report.Damage = slices.Insert(report.Damage, 0, audit.Broken(audit.InvariantPages,
			"the pointer to the root cannot be read, so the newest state that could be found was checked, which may not be the last one saved"))
	}
	return report
}

// findState returns the saved state, with strays in the place of each list that is lost.
// If its head is lost, it also returns one of the stray reservoirs.
func (s *salvager) findState() (saved state.Saved, strays state.Head) {
	root := s.remains.Root()
	var damage []audit.Damage
	if s.remains.RootLost {
		root, damage = s.adoptNewest(sortRoot), []audit.Damage{audit.Broken(audit.InvariantPages, "the pointer to the root cannot be read")}
	}
	s.File.Reach(root, s.reached)
	damage = append(damage, s.CheckManifest("the root, which lists all objects and checkpoints", root, &saved.Root)...)
	rootLost := saved.Lineage == nil && damage != nil
	if rootLost {
		saved.CatalogPages, saved.HistoryPages = s.adopt(sortCatalog), s.adopt(sortHistory)
	}
	if damage != nil {
		s.note(audit.Lost(damage, "the newest state that could be found is used, which may not be the last one saved"))
	}
	damage = s.listsUnder(&saved)
	s.note(audit.Lost(damage, "the names, and the steps of checkpoints, that it had are lost"))
	objectsLost := len(saved.Objects) < len(saved.CatalogPages) || rootLost && len(saved.CatalogPages) == 0
	if rootLost {
		saved.Objects, saved.History.List = saved.Objects.Latest(), saved.History.Latest()
		saved.Head = s.adoptNewest(sortHead)
		if e := saved.History.Resumable(); saved.Head.IsZero() && e != nil {
			saved.Head = e.Head
		}
	}
	for o := range saved.Objects.All() {
		s.to.Names[o.Name] = true
	}
	var head state.Head
	headLost := s.CheckManifest("", saved.Head, &head) != nil || rootLost && saved.Head.IsZero()
	for _, r := range head.Reservoirs {
		s.to.Names[r.Name] = true
	}
	if objectsLost {
		for _, o := range s.adoptObjects(audit.InCatalog) {
			saved.Objects = saved.Objects.With(s.named(o))
		}
		s.to.Orphans = true
	}
	if rootLost || len(saved.History.List) < len(saved.HistoryPages) {
		s.adoptBlobs(&saved)
	}
	if headLost {
		for _, o := range s.adoptObjects(audit.InHead) {
			strays.Add(s.named(o))
		}
		strays.Sort()
	}
	return saved, strays
}

// named gives a stray object a name.
func (s *salvager) named(o state.Object) state.Object {
	o.Name = s.to.FreshName("recovered-" + string(o.Kind))
	s.note(audit.Of(o, audit.Repaired([]audit.Damage{audit.Broken(audit.InvariantNames, "it was found without a name")}, "it is kept under this one")))
	return o
}

// adoptObjects takes the strays of each kind that has this home. They have no names.
func (s *salvager) adoptObjects(home audit.Home) (objects []state.Object) {
	for _, kind := range s.kinds {
		traits := kind.Traits()
		if traits.Home != home || traits.Marker == "" {
			continue
		}
		for _, ref := range s.adopt(traits.Marker) {
			objects = append(objects, state.Object{Kind: traits.Name, Manifest: ref})
		}
	}
	return objects
}

// adoptBlobs makes a checkpoint of each stray list of blobs. Which run state went with it cannot be told.
func (s *salvager) adoptBlobs(saved *state.Saved) {
	if e := saved.History.Find(func(*state.Checkpoint) bool { return true }); e != nil {
		saved.LastCheckpoint = max(saved.LastCheckpoint, e.ID)
	}
	for _, o := range s.adoptObjects(audit.InCheckpoint) {
		e := saved.Record(state.Checkpoint{Origin: state.OriginSalvaged, Blobs: o.Manifest})
		audit.AddTo(s.report, e.ID, audit.Repaired([]audit.Damage{audit.Broken(audit.InvariantIDs, "blobs were found without their checkpoint")},
			"they are kept under these ids, oldest first, at step 0 with no positions or reservoirs"))
	}
}
