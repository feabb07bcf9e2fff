package store

import (
	"cmp"
	"slices"

	"github.com/samplestore/samplestore/internal/blocks"
	"github.com/samplestore/samplestore/internal/ondisk"
	"github.com/samplestore/samplestore/internal/state"
)

// When a list is lost, the manifests that it named are strays. Each sort is known by a field that only it has.
const (
	sortRoot      = "lineage"
	sortCatalog   = "kind"
	sortHistory   = "origin"
	sortHead      = "loaders"
	sortBlobs     = "pieces"
	sortDataset   = "block_rows"
	sortArray     = "max_bins"
	sortReservoir = "segments"
)

// strays returns the blocks that nothing found so far reaches, oldest first.
func (s *salvager) strays() []blocks.Ref {
	return slices.DeleteFunc(slices.Clone(s.remains.Blocks), func(ref blocks.Ref) bool { return s.reached[ref] })
}

// straysOf returns the intact stray manifests of one sort, oldest first.
func (s *salvager) straysOf(sort string) []blocks.Ref {
	return slices.DeleteFunc(s.strays(), func(ref blocks.Ref) bool {
		var body any
		if ref.Kind != ondisk.KindManifest || s.file.Manifest(ref, &body) != nil {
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
		s.file.Reach(ref, s.reached)
	}
	return refs
}

// adoptNewest takes the last stray of one sort, which is zero if there is none.
func (s *salvager) adoptNewest(sort string) (ref blocks.Ref) {
	if refs := s.straysOf(sort); len(refs) > 0 {
		ref = refs[len(refs)-1]
	}
	s.file.Reach(ref, s.reached)
	return ref
}

// strayState checks the newest root that can be found in a file whose root pointer is lost.
func (v *verifier) strayState(remains blocks.Remains) *Report {
	root := (&salvager{verifier: v, remains: remains, reached: map[blocks.Ref]bool{}}).adoptNewest(sortRoot)
	report := v.state(root)
	if report.Checkpoint = 0; !root.IsZero() {
		report.Damage = slices.Insert(report.Damage, 0, broken(invariantPages,
			"the pointer to the root cannot be read, so the newest state that could be found was checked, which may not be the last one saved"))
	}
	return report
}

// findState returns the saved state, with strays in the place of each list that is lost.
// If its head is lost, it also returns one of the stray reservoirs.
func (s *salvager) findState() (saved state.Saved, strays state.Head) {
	root := s.remains.Root()
	var damage []Damage
	if s.remains.RootLost {
		root, damage = s.adoptNewest(sortRoot), []Damage{broken(invariantPages, "the pointer to the root cannot be read")}
	}
	s.file.Reach(root, s.reached)
	damage = append(damage, s.manifest("the root, which lists all objects and checkpoints", root, &saved.Root)...)
	rootLost := saved.Lineage == nil && damage != nil
	if rootLost {
		saved.CatalogPages, saved.HistoryPages = s.adopt(sortCatalog), s.adopt(sortHistory)
	}
	if damage != nil {
		s.note(lost(damage, "the newest state that could be found is used, which may not be the last one saved"))
	}
	damage = s.listsUnder(&saved)
	s.note(lost(damage, "the names, and the steps of checkpoints, that it had are lost"))
	objectsLost := len(saved.Objects) < len(saved.CatalogPages) || rootLost && len(saved.CatalogPages) == 0
	if rootLost {
		saved.Objects, saved.History.List = saved.Objects.Latest(), saved.History.Latest()
		saved.Head = s.adoptNewest(sortHead)
		if e := saved.History.Resumable(); saved.Head.IsZero() && e != nil {
			saved.Head = e.Head
		}
	}
	for o := range saved.Objects.All() {
		s.names[o.Name] = true
	}
	var head state.Head
	headLost := s.manifest("", saved.Head, &head) != nil || rootLost && saved.Head.IsZero()
	for _, r := range head.Reservoirs {
		s.names[r.Name] = true
	}
	if objectsLost {
		s.adoptObjects(&saved, KindDataset, sortDataset)
		s.adoptObjects(&saved, KindArray, sortArray)
		s.strayRows = true
	}
	if rootLost || len(saved.History.List) < len(saved.HistoryPages) {
		s.adoptBlobs(&saved)
	}
	if headLost {
		for _, ref := range s.adopt(sortReservoir) {
			strays.Reservoirs = append(strays.Reservoirs, state.Reservoir{s.nameStray(KindReservoir), ref})
		}
		slices.SortFunc(strays.Reservoirs, func(a, b state.Reservoir) int { return cmp.Compare(a.Name, b.Name) })
	}
	return saved, strays
}

func (s *salvager) nameStray(kind Kind) string {
	name := s.freshName("recovered-" + string(kind))
	s.note(of(kind, name, repaired([]Damage{broken(invariantNames, "it was found without a name")}, "it is kept under this one")))
	return name
}

func (s *salvager) adoptObjects(saved *state.Saved, kind Kind, sort string) {
	for _, ref := range s.adopt(sort) {
		saved.Objects = saved.Objects.With(state.Object{Name: s.nameStray(kind), Kind: kind, Manifest: ref})
	}
}

// adoptBlobs makes a checkpoint of each stray list of blobs. Which run state went with it cannot be told.
func (s *salvager) adoptBlobs(saved *state.Saved) {
	if e := saved.History.Find(func(*state.Checkpoint) bool { return true }); e != nil {
		saved.LastCheckpoint = max(saved.LastCheckpoint, e.ID)
	}
	for _, ref := range s.adopt(sortBlobs) {
		e := saved.Record(state.Checkpoint{Origin: OriginSalvaged, Blobs: ref})
		s.report.add(e.ID, repaired([]Damage{broken(invariantIDs, "blobs were found without their checkpoint")},
			"they are kept under these ids, oldest first, at step 0 with no positions or reservoirs"))
	}
}
