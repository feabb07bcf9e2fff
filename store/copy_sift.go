package store

import (
	"cmp"
	"context"
	"slices"

	"github.com/samplestore/samplestore/internal/blocks"
	"github.com/samplestore/samplestore/internal/errs"
	"github.com/samplestore/samplestore/internal/reservoir/segments"
	"github.com/samplestore/samplestore/internal/state"
	"github.com/samplestore/samplestore/store/internal/replica"
)

// A sifter copies a saved state without the samples that its reservoirs have replaced: those that
// neither the head nor any checkpoint holds. The segments and manifests that change get new names.
type sifter struct {
	replica.Plan // has the manifests that changed
	from         *blocks.File
	stage        *blocks.Stage
	renamed      map[blocks.Ref]blocks.Ref
}

// Read implements blocks.Source.
func (s *sifter) Read(buf []byte, ref blocks.Ref) ([]byte, error) {
	if block, made := s.Made[ref]; made {
		return append(buf[:0], block...), nil
	}
	return s.from.Read(buf, ref)
}

// copyState gives a new file the state under root, and no data that was removed or replaced.
func copyState(ctx context.Context, to, from *blocks.File, root blocks.Ref, progress blocks.Progress) error {
	var done, total int64
	if progress == nil {
		progress = func(_, _ int64) {}
	} else {
		total = int64(from.Reach(root, nil).Bytes())
	}
	s := &sifter{from: from, stage: to.Stage(), renamed: map[blocks.Ref]blocks.Ref{}}
	defer s.stage.Release()
	root, err := s.root(ctx, root, func(size int) error {
		done = min(done+int64(size), total)
		progress(done, total)
		return ctx.Err()
	})
	if err == nil {
		err = s.stage.Copy(ctx, s, root, func(copied, rest int64) { progress(max(done, total-rest+copied), total) })
	}
	if err != nil {
		return err
	}
	return s.stage.Commit(root)
}

// reservoirVersions returns the manifests of each reservoir in some heads, in order and each once.
// Beside an error it returns those of the heads that could be read.
func reservoirVersions(file *blocks.File, heads blocks.Refs) (versions [][]state.Reservoir, err error) {
	byName, seen := map[string][]state.Reservoir{}, map[blocks.Ref]bool{}
	for _, ref := range heads {
		var head struct {
			Reservoirs []state.Reservoir `msgpack:"reservoirs"`
		}
		err = cmp.Or(err, file.Manifest(ref, &head))
		for _, r := range head.Reservoirs {
			if !seen[r.Manifest] {
				byName[r.Name], seen[r.Manifest] = append(byName[r.Name], r), true
			}
		}
	}
	for _, name := range sortedKeys(byName) {
		versions = append(versions, byName[name])
	}
	return versions, err
}

// loadSegments reads a reservoir's manifest and its list of segments.
func loadSegments(file *blocks.File, ref blocks.Ref) (m reservoirManifest, list segments.List, err error) {
	if err = file.Manifest(ref, &m); err == nil {
		list, err = m.Segments.List(file)
	}
	if err == nil && (m.Header.Seen < 0 || m.Header.check() != nil) {
		err = errs.Corruptf("its header is impossible")
	}
	return m, list, err
}

func (s *sifter) root(ctx context.Context, root blocks.Ref, advance func(size int) error) (blocks.Ref, error) {
	saved, err := state.LoadState(s.from, root)
	if err != nil {
		return root, err
	}
	heads := saved.Heads()
	versions, err := reservoirVersions(s.from, heads)
	if err == nil {
		err = s.reservoirs(ctx, slices.Concat(versions...), advance)
	}
	if err != nil || len(s.renamed) == 0 {
		return root, err
	}
	for _, ref := range heads {
		var head state.Head
		if err := s.from.Manifest(ref, &head); err != nil {
			return root, err
		}
		for i, r := range head.Reservoirs {
			head.Reservoirs[i].Manifest = cmp.Or(s.renamed[r.Manifest], r.Manifest)
		}
		if s.renamed[ref], err = s.PutManifest(head); err != nil {
			return root, err
		}
	}
	if p := saved.Part; p != nil {
		if i := slices.IndexFunc(heads, func(ref blocks.Ref) bool { return ref.Hash == p.Head }); i >= 0 {
			p.Head = s.renamed[heads[i]].Hash
		}
	}
	saved.Head = s.renamed[saved.Head]
	saved.History.List = saved.History.Edit(func(e *state.Checkpoint) bool { return s.renamed[e.Head] != e.Head }, func(e *state.Checkpoint) bool {
		e.Head = s.renamed[e.Head]
		return true
	})
	return saved.Put(s)
}

func (s *sifter) reservoirs(ctx context.Context, versions []state.Reservoir, advance func(size int) error) error {
	sieve := segments.NewSieve(s.from)
	for _, r := range versions {
		m, list, err := loadSegments(s.from, r.Manifest)
		if err == nil {
			err = sieve.Note(list, m.Header.held())
		}
		if err := cmp.Or(ctx.Err(), errs.About(KindReservoir, r.Name, err)); err != nil {
			return err
		}
	}
	var last segments.List
	for _, r := range versions {
		m, list, err := loadSegments(s.from, r.Manifest)
		var sifted segments.List
		if err == nil {
			sifted, err = sieve.Copy(s.stage, list, m.Header.held(), advance)
		}
		if err == nil && !slices.Equal(sifted.Entries, list.Entries) {
			if m.Segments, err = sifted.Save(s, last); err == nil {
				s.renamed[r.Manifest], err = s.PutManifest(m)
			}
			last = sifted
		}
		if err := cmp.Or(ctx.Err(), errs.About(KindReservoir, r.Name, err)); err != nil {
			return err
		}
	}
	return nil
}
