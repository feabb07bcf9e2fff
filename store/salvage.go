package store

import (
	"context"
	"fmt"
	"slices"

	"github.com/samplestore/samplestore/internal/blocks"
	"github.com/samplestore/samplestore/internal/reservoir/segments"
	"github.com/samplestore/samplestore/internal/state"
)

// Salvage copies all that is intact in the store at path to a new store at out, and reports what was
// damaged and what became of it. It works on files that Open refuses, changes none, and keeps writers out.
//
// Rows keep their keys. A checkpoint that lost a blob or a sample becomes one of OriginSalvaged. If
// anything but the file's own structure was damaged, the new store does not count as a copy of the old.
func Salvage(ctx context.Context, path, out string, options *MaintenanceOptions) (*Report, error) {
	remains, err := blocks.Scavenge(ctx, path, defaultLockTimeout)
	if err != nil {
		return nil, aboutFile("salvaging", path, err)
	}
	defer remains.Close()
	s := &salvager{verifier: newVerifier(ctx, path, remains.File, options.progress()), remains: remains}
	defer s.close()
	err = buildStore(out, func(f *blocks.File) error {
		if s.report = s.state(remains.Root()); s.err != nil {
			return s.err
		}
		if len(s.report.Damage) == 0 && !remains.RootLost {
			return f.CopyRoot(ctx, remains, remains.Root(), nil)
		}
		s.report = &Report{Blocks: s.report.Blocks, Bytes: s.report.Bytes}
		s.out, s.stage = storeOn(out, f), f.Stage()
		defer s.stage.Release()
		return s.run()
	})
	if err != nil {
		return nil, fmt.Errorf("salvaging %s: %w", path, err)
	}
	return s.report, nil
}

// A salvager builds a new store from a damaged one. Like its verifier, it keeps its first failure in err.
type salvager struct {
	*verifier
	remains blocks.Remains
	report  *Report
	out     *Store
	stage   *blocks.Stage // for all but datasets that are rebuilt
	mender  segments.Mender
	names   map[string]bool
	listed  []state.Object
	mended  map[blocks.Ref]mended // reservoirs
	reached map[blocks.Ref]bool   // by the state that was found
	// strayRows says that a dataset's manifest may be lost.
	strayRows bool
}

// mended is what took the place of a manifest in the new store. A zero ref is nothing.
type mended struct {
	ref    blocks.Ref
	damage []Damage
}

func (m mended) lostAny() bool {
	return slices.ContainsFunc(m.damage, func(d Damage) bool { return d.Lost && d.Kind != KindLoader })
}

func lost(damage []Damage, format string, args ...any) []Damage {
	damage = repaired(damage, format, args...)
	for i := range damage {
		damage[i].Lost = true
	}
	return damage
}

func repaired(damage []Damage, format string, args ...any) []Damage {
	damage = slices.Clone(damage)
	for i := range damage {
		damage[i].Outcome = fmt.Sprintf(format, args...)
	}
	return damage
}

func (s *salvager) note(damage []Damage) { s.report.Damage = append(s.report.Damage, damage...) }

func (s *salvager) fail(err error) {
	if s.err == nil {
		s.err = err
	}
}

// keep copies something that is intact.
func (s *salvager) keep(ref blocks.Ref) blocks.Ref {
	if s.err == nil {
		s.err = s.stage.Copy(s.ctx, s.file, ref, nil)
	}
	return ref
}

func (s *salvager) put(manifest any) blocks.Ref {
	ref, err := s.stage.PutManifest(manifest)
	s.fail(err)
	return ref
}

// freshName returns base, or base with a number, so that it is no other object's name.
func (s *salvager) freshName(base string) string {
	if len(base) > MaxNameSize-20 {
		base = "recovered"
	}
	name := base
	for n := 2; s.names[name]; n++ {
		name = fmt.Sprintf("%s-%d", base, n)
	}
	s.names[name] = true
	return name
}

func (s *salvager) run() error {
	s.names, s.mended, s.reached = map[string]bool{}, map[blocks.Ref]mended{}, map[blocks.Ref]bool{}
	s.mender = segments.Mender{From: s.file, To: s.stage, Damaged: s.isDamaged}
	old, strays := s.findState()
	next := state.Saved{Root: state.Root{LastCheckpoint: old.LastCheckpoint, Keep: old.Keep, Part: old.Part}}

	head := s.mendHead(old.Head)
	s.report.add(0, head.damage)
	if next.Head = head.ref; len(strays.Reservoirs) > 0 {
		next.Head = s.putHead(strays, func(damage []Damage) { s.report.add(0, damage) })
	}
	var entries []state.Checkpoint
	for e := range old.History.All() {
		if kept, ok := s.mendCheckpoint(*e); ok {
			entries, next.LastCheckpoint = append(entries, kept), max(next.LastCheckpoint, e.ID)
		}
	}
	next.History.List = state.PagesOf(entries).Latest()
	if e := next.History.Resumable(); e != nil {
		s.report.Checkpoint = e.ID
	}
	for o := range old.Objects.All() {
		s.mendObject(*o)
	}
	if s.strayRows {
		s.adoptRows(s.strays())
	}
	if s.err != nil {
		return s.err
	}
	next.Objects = state.PagesOf(slices.Concat(s.listed, s.out.keeper.Saved.Objects.Flat())).Latest()
	return s.out.keeper.Commit(s.stage, next)
}

func (s *salvager) mendCheckpoint(e state.Checkpoint) (_ state.Checkpoint, kept bool) {
	head, blobs := s.mendHead(e.Head), s.mendBlobs(e.Blobs)
	s.report.add(e.ID, slices.Concat(head.damage, blobs.damage))
	e.Head, e.Blobs = head.ref, blobs.ref
	whole := !head.lostAny() && !blobs.lostAny()
	if !whole && e.Origin != OriginAutomatic {
		e.Origin = OriginSalvaged
	}
	return e, whole || !e.Head.IsZero() || !e.Blobs.IsZero()
}

func (s *salvager) mendBlobs(ref blocks.Ref) (m mended) {
	if len(s.blobs(ref)) == 0 {
		return mended{ref: s.keep(ref)}
	}
	var list, kept []savedBlob
	m.damage = lost(s.manifest("the list of blobs", ref, &list), "its blobs are lost")
	for _, blob := range list {
		if damage := s.blob(blob); len(damage) > 0 {
			m.damage = append(m.damage, lost(damage, "the blob is lost")...)
			continue
		}
		for _, piece := range blob.Pieces {
			s.keep(piece)
		}
		kept = append(kept, blob)
	}
	if kept != nil {
		m.ref = s.put(kept)
	}
	return m
}

func (s *salvager) mendHead(ref blocks.Ref) mended {
	if len(s.head(ref)) == 0 {
		return mended{ref: s.keep(ref)}
	}
	var head state.Head
	m := mended{damage: lost(s.manifest("the list of positions and reservoirs", ref, &head), "they are lost")}
	m.ref = s.putHead(head, func(damage []Damage) { m.damage = append(m.damage, damage...) })
	return m
}

func (s *salvager) putHead(old state.Head, note func([]Damage)) blocks.Ref {
	head := state.Head{Prepared: old.Prepared}
	for _, l := range old.Loaders {
		if damage := s.loader(l); len(damage) > 0 {
			note(lost(damage, "its position is kept, and opening the loader stores the rest again"))
			l.Recipe = blocks.Ref{}
		}
		s.keep(l.Recipe)
		head.Loaders = append(head.Loaders, l)
	}
	for _, r := range old.Reservoirs {
		m, ok := s.mended[r.Manifest]
		if !ok {
			m = s.mendReservoir(r)
			s.mended[r.Manifest] = m
		}
		if note(of(KindReservoir, r.Name, m.damage)); !m.ref.IsZero() {
			head.Reservoirs = append(head.Reservoirs, state.Reservoir{r.Name, m.ref})
		}
		if m.lostAny() && head.Prepared != nil {
			delete(head.Prepared.Reservoirs, r.Name) // what is left must not take the place of the checkpoint's
		}
	}
	if len(head.Loaders)+len(head.Reservoirs) == 0 {
		return blocks.Ref{}
	}
	return s.put(head)
}

// mendReservoir keeps the intact samples. If some are lost, the rest become all that it has
// seen: it then opens with the same options, which a smaller capacity would not allow.
func (s *salvager) mendReservoir(r state.Reservoir) mended {
	damage := s.reservoir(r)
	if len(damage) == 0 {
		return mended{ref: s.keep(r.Manifest)}
	}
	m, list, _ := loadSegments(s.file, r.Manifest) // that is the damage
	h, first := &m.Header, 0
	if list.Entries == nil || h.Seen < 0 || h.check() != nil {
		return mended{damage: lost(damage, "the reservoir is lost")}
	}
	if damage[0].Count > 0 && h.Policy == Newest && h.Seen > h.Capacity {
		first = h.Seen % h.Capacity // the oldest sample
	}
	list, kept, stale, err := s.mender.Mend(s.ctx, list, h.held(), first)
	switch {
	case s.damaged(err):
		return mended{damage: lost(damage, "the reservoir is lost")}
	case kept < h.held():
		h.Seen, h.Inherited = kept, min(h.Inherited, kept)
		damage = lost(damage, "those samples are lost; it now holds %d, and counts as having seen only those", kept)
	case stale > 0:
		damage = lost(damage, "the newer samples are lost, and those take their places")
	default:
		damage = repaired(damage, "no sample that it holds was there")
	}
	m.Segments, err = list.Save(s.stage, segments.List{})
	s.fail(err)
	return mended{s.put(m), damage}
}
