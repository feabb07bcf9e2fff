package upkeep

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"slices"

	"github.com/samplestore/samplestore/internal/blocks"
	"github.com/samplestore/samplestore/internal/errs"
	"github.com/samplestore/samplestore/internal/state"
)

// A Filter rewrites saved reservoirs without the samples that none of them holds, as reservoir.DropReplaced does.
type Filter func(ctx context.Context, from *blocks.File, versions []state.Reservoir, stage *blocks.Stage, w blocks.ManifestWriter,
	advance func(size int) error) (renamed map[blocks.Ref]blocks.Ref, err error)

// A copier copies a saved state without the samples that its reservoirs have replaced: those that
// neither the head nor any checkpoint holds. The segments and manifests that change get new names.
type copier struct {
	blocks.Overlay // has the manifests that changed
	from           *blocks.File
	stage          *blocks.Stage
	filter         Filter
}

// Read implements blocks.Source.
func (s *copier) Read(buf []byte, ref blocks.Ref) ([]byte, error) {
	if block, made := s.Made[ref]; made {
		return append(buf[:0], block...), nil
	}
	return s.from.Read(buf, ref)
}

// Copy gives a new file the state under root, and no data that was removed or replaced.
func Copy(ctx context.Context, to, from *blocks.File, root blocks.Ref, progress blocks.Progress, filter Filter) error {
	var done, total int64
	if progress == nil {
		progress = func(_, _ int64) {}
	} else {
		total = int64(from.Reach(root, nil).Bytes())
	}
	s := &copier{from: from, stage: to.Stage(), filter: filter}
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

func (s *copier) root(ctx context.Context, root blocks.Ref, advance func(size int) error) (blocks.Ref, error) {
	saved, err := state.LoadState(s.from, root)
	if err != nil {
		return root, err
	}
	heads := saved.Heads()
	versions, err := state.ReservoirVersions(s.from, heads)
	if err != nil {
		return root, err
	}
	renamed, err := s.filter(ctx, s.from, versions, s.stage, s, advance)
	if err != nil || len(renamed) == 0 {
		return root, err
	}
	for _, ref := range heads {
		var head state.Head
		if err := s.from.Manifest(ref, &head); err != nil {
			return root, err
		}
		for i, r := range head.Reservoirs {
			head.Reservoirs[i].Manifest = cmp.Or(renamed[r.Manifest], r.Manifest)
		}
		if renamed[ref], err = s.PutManifest(head); err != nil {
			return root, err
		}
	}
	if p := saved.Partial; p != nil {
		if i := slices.IndexFunc(heads, func(ref blocks.Ref) bool { return ref.Hash == p.Head }); i >= 0 {
			p.Head = renamed[heads[i]].Hash
		}
	}
	saved.Head = renamed[saved.Head]
	saved.History.List = saved.History.Edit(func(e *state.Checkpoint) bool { return renamed[e.Head] != e.Head }, func(e *state.Checkpoint) bool {
		e.Head = renamed[e.Head]
		return true
	})
	return saved.Put(s)
}

// Build is blocks.Build, for which a path that is taken is ErrExists.
func Build(path string, fill func(*blocks.File) error) error {
	err := blocks.Build(path, fill)
	if errors.Is(err, fs.ErrExist) {
		return errs.Errorf(errs.ErrExists, "%s already exists", path)
	}
	return err
}
