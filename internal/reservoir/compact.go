package reservoir

import (
	"cmp"
	"context"
	"slices"

	"github.com/samplestore/samplestore/internal/blocks"
	"github.com/samplestore/samplestore/internal/errs"
	"github.com/samplestore/samplestore/internal/reservoir/segments"
	"github.com/samplestore/samplestore/internal/state"
)

// DropReplaced stages the segments of some manifests again, without the samples that none of them holds. It returns the
// new name of each manifest that changed, which it gives to w. It tells advance the size of each segment that it has read.
func DropReplaced(ctx context.Context, from *blocks.File, versions []state.Reservoir, stage *blocks.Stage, w blocks.ManifestWriter,
	advance func(size int) error,
) (map[blocks.Ref]blocks.Ref, error) {
	each := func(do func(blocks.Ref, Manifest, segments.List) error) error {
		for _, r := range versions {
			m, list, err := loadSegments(from, r.Manifest)
			if err == nil {
				err = do(r.Manifest, m, list)
			}
			if err := cmp.Or(ctx.Err(), errs.About(state.KindReservoir, r.Name, err)); err != nil {
				return err
			}
		}
		return nil
	}
	filter := segments.NewFilter(from)
	err := each(func(_ blocks.Ref, m Manifest, list segments.List) error {
		return filter.Note(list, m.Header.Held())
	})
	if err != nil {
		return nil, err
	}
	renamed := map[blocks.Ref]blocks.Ref{}
	var last segments.List
	return renamed, each(func(ref blocks.Ref, m Manifest, list segments.List) error {
		filtered, err := filter.Copy(stage, list, m.Header.Held(), advance)
		if err != nil || slices.Equal(filtered.Entries, list.Entries) {
			return err
		}
		if m.Segments, err = filtered.Save(w, last); err != nil {
			return err
		}
		last = filtered
		renamed[ref], err = w.PutManifest(m)
		return err
	})
}
