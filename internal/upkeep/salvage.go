package upkeep

import (
	"context"
	"slices"

	"github.com/samplestore/samplestore/internal/audit"
	"github.com/samplestore/samplestore/internal/blocks"
	"github.com/samplestore/samplestore/internal/state"
)

// Salvage is store.Salvage, for the remains of a file.
func Salvage(ctx context.Context, path, out string, remains blocks.Remains, progress blocks.Progress, kinds Kinds) (*audit.Report, error) {
	s := &salvager{
		inspector: newInspector(ctx, path, remains.File, progress, kinds),
		remains:   remains, mended: map[state.Object]audit.Mended{}, reached: map[blocks.Ref]bool{},
	}
	defer s.close()
	err := Build(out, func(f *blocks.File) error {
		s.report = s.state(remains.Root())
		if s.Err != nil {
			return s.Err
		}
		if len(s.report.Damage) == 0 && !remains.RootLost {
			return f.CopyRoot(ctx, remains, remains.Root(), nil)
		}
		s.report = &audit.Report{Blocks: s.report.Blocks, Bytes: s.report.Bytes}
		s.to = &audit.Mender{Checker: s.Checker, Out: state.NewKeeper(out, f), Stage: f.Stage(), Names: map[string]bool{}}
		defer s.to.Stage.Release()
		return s.run()
	})
	return s.report, err
}

// A salvager builds a new store from a damaged one. It keeps its first failure in its checker.
type salvager struct {
	*inspector
	to      *audit.Mender
	remains blocks.Remains
	report  *audit.Report
	mended  map[state.Object]audit.Mended // so that checkpoints go on sharing them
	reached map[blocks.Ref]bool           // by the state that was found
}

func (s *salvager) note(damage []audit.Damage) { s.report.Damage = append(s.report.Damage, damage...) }

func (s *salvager) run() error {
	old, strays := s.findState()
	next := state.Saved{Root: state.Root{LastCheckpoint: old.LastCheckpoint, Keep: old.Keep, SetAside: old.SetAside, Partial: old.Partial}}

	head := s.mendHead(old.Head)
	audit.AddTo(s.report, 0, head.damage)
	if len(strays.Objects()) > 0 {
		head = s.putHead(strays)
		audit.AddTo(s.report, 0, head.damage)
	}
	next.Head = head.ref

	var entries []state.Checkpoint
	for e := range old.History.All() {
		if kept, ok := s.mendCheckpoint(*e); ok {
			entries = append(entries, kept)
			next.LastCheckpoint = max(next.LastCheckpoint, e.ID)
		}
	}
	next.History.List = state.PagesOf(entries).Latest()
	if e := next.History.Resumable(); e != nil {
		s.report.Checkpoint = e.ID
	}

	objects := s.mendCatalog(old.Objects)
	if s.Err != nil {
		return s.Err
	}
	committed := s.to.Out.Saved.Objects.Flat() // by kinds that rebuild an object through its writer
	next.Objects = state.PagesOf(slices.Concat(objects, committed)).Latest()
	return s.to.Out.Commit(s.to.Stage, next)
}

// mend copies an intact object, and has its kind mend any other.
func (s *salvager) mend(o state.Object) audit.Mended {
	result, done := s.mended[o]
	if done || s.Err != nil {
		return result
	}
	if damage := s.checkObject(o); len(damage) > 0 {
		result = s.kindOf(o).Mend(s.to, o, damage)
	} else {
		s.to.Keep(o.Manifest)
		result.Objects = []state.Object{o}
	}
	s.mended[o] = result
	return result
}

func (s *salvager) mendCatalog(catalog state.Catalog) (objects []state.Object) {
	for o := range catalog.All() {
		if !s.belongsInCatalog(*o) {
			s.note(audit.Lost(s.listed(*o), "it is lost"))
			continue
		}
		result := s.mend(*o)
		s.note(result.Damage)
		objects = append(objects, result.Objects...)
	}
	for _, kind := range s.kinds {
		if adopter, ok := kind.(audit.Adopter); ok && s.to.Orphans {
			s.note(adopter.Adopt(s.to, s.strays()))
		}
	}
	return objects
}

func (s *salvager) mendCheckpoint(e state.Checkpoint) (_ state.Checkpoint, kept bool) {
	head, blobs := s.mendHead(e.Head), s.mend(e.BlobList())
	audit.AddTo(s.report, e.ID, slices.Concat(head.damage, blobs.Damage))
	e.Head, e.Blobs = head.ref, blobs.Manifest()
	whole := !head.incomplete && !blobs.Incomplete()
	if !whole && e.Origin != state.OriginAutomatic {
		e.Origin = state.OriginSalvaged
	}
	return e, whole || !e.Head.IsZero() || !e.Blobs.IsZero()
}

// A mendedHead takes the place of a head in the new store. A zero ref is nothing.
type mendedHead struct {
	ref        blocks.Ref
	damage     []audit.Damage
	incomplete bool // so that no run can go on from it
}

func (s *salvager) mendHead(ref blocks.Ref) mendedHead {
	if len(s.head(ref)) == 0 {
		return mendedHead{ref: s.to.Keep(ref)}
	}
	var head state.Head
	if damage := s.CheckManifest(headDescription, ref, &head); damage != nil {
		return mendedHead{damage: audit.Lost(damage, "they are lost"), incomplete: true}
	}
	return s.putHead(head)
}

func (s *salvager) putHead(old state.Head) (result mendedHead) {
	head := state.Head{Prepared: old.Prepared}
	for _, o := range old.Objects() {
		part := s.mend(o)
		head.Add(part.Objects...)
		result.damage = append(result.damage, part.Damage...)
		if !part.Incomplete() {
			continue
		}
		result.incomplete = true
		if head.Prepared != nil {
			delete(head.Prepared.Reservoirs, o.Name) // what is left must not take the place of the checkpoint's
		}
	}
	if len(head.Objects()) > 0 {
		result.ref = s.to.Put(head)
	}
	return result
}
