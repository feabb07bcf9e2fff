package store

import (
	"cmp"
	"encoding/json"
	"fmt"
	"iter"
	"slices"

	"github.com/samplestore/samplestore/internal/batch"
	"github.com/samplestore/samplestore/internal/blocks"
	"github.com/samplestore/samplestore/internal/ondisk"
	"github.com/samplestore/samplestore/internal/reservoir/segments"
	"github.com/samplestore/samplestore/internal/state"
	"github.com/samplestore/samplestore/sampler"
)

func (v *verifier) head(ref blocks.Ref) []Damage {
	return v.once(ref, func() []Damage {
		var head state.Head
		damage := v.manifest("the list of positions and reservoirs", ref, &head)
		for _, l := range head.Loaders {
			damage = append(damage, v.loader(l)...)
		}
		for i, r := range head.Reservoirs {
			if i > 0 && head.Reservoirs[i-1].Name >= r.Name {
				damage = append(damage, broken(invariantNames, "the name %q is repeated or out of order", r.Name))
			}
			damage = append(damage, v.reservoir(r)...)
		}
		return damage
	})
}

func (v *verifier) loader(l state.Loader) []Damage {
	var spec sampler.Spec
	if err := json.Unmarshal(l.State.Spec, &spec); err != nil {
		return of(KindLoader, l.Name, []Damage{broken(invariantLoaders, "its spec: %v", err)})
	}
	return of(KindLoader, l.Name, v.once(l.Recipe, func() []Damage {
		const what = "its stored subset or weights"
		var recipe loaderRecipe
		if damage := v.manifest(what, l.Recipe, &recipe); damage != nil {
			return damage
		}
		pieces, _ := v.file.Children(l.Recipe)
		if damage := v.check(what, pieces...); damage != nil {
			return damage
		}
		tables, err := readPieces(v.file, recipe.Tables)
		if v.damaged(err); v.err != nil {
			return nil
		}
		if _, err := attachTables(spec, tables); err != nil {
			return []Damage{broken(invariantLoaders, "%s: %v", what, err)}
		}
		return nil
	}))
}

func (v *verifier) reservoir(r state.Reservoir) []Damage {
	return of(KindReservoir, r.Name, v.once(r.Manifest, func() []Damage {
		var m reservoirManifest
		if damage := v.manifest("its manifest", r.Manifest, &m); damage != nil {
			return damage
		}
		_, list, err := loadSegments(v.file, r.Manifest)
		damage := v.check("a list of segments", m.Segments.Pages...)
		if (damage == nil || list.Entries == nil) && v.damaged(err) {
			return append(damage, broken(invariantSlots, "%v", err))
		}
		if damage = append(damage, v.segments(list.Entries)...); len(damage) == 0 {
			err, done := v.audits()[r.Manifest]
			if !done {
				err = new(segments.Tracer).Audit(v.file, list, m.Header.held())
			}
			if v.damaged(err) {
				damage = []Damage{broken(invariantSlots, "%v", err)}
			}
		}
		if len(damage) > 0 {
			set, stale, err := list.Remains(v.file, m.Header.held())
			if err == nil {
				err = v.findLost(set, list.Suspects(set, v.isDamaged), damage[0].addRows)
			}
			if v.damaged(err); stale > 0 {
				damage[0].Detail += fmt.Sprintf(", so %d slots can give only the samples that they held before", stale)
			}
		}
		return damage
	}))
}

// auditReservoirs goes through the slot lists of each reservoir from its oldest
// version to its newest, and returns the result for each manifest. It may run beside other checks.
func (v *verifier) auditReservoirs(heads blocks.Refs) map[blocks.Ref]error {
	versions, _ := reservoirVersions(v.file, heads) // v.head reports damage
	results := map[blocks.Ref]error{}
	var tracer segments.Tracer
	for _, r := range slices.Concat(versions...) {
		m, list, err := loadSegments(v.file, r.Manifest)
		if err = cmp.Or(v.ctx.Err(), err); err == nil {
			err = tracer.Audit(v.file, list, m.Header.held())
		}
		results[r.Manifest] = err
	}
	return results
}

// segments checks those that no other reservoir manifest has listed, and returns the damage to all.
func (v *verifier) segments(entries []segments.Entry) (damage []Damage) {
	var refs, slots, fresh blocks.Refs
	var views []ondisk.Records
	for _, e := range entries {
		if e.Records.IsZero() {
			continue // its page is lost
		}
		refs, slots = append(refs, e.Records), append(slots, e.Slots)
		if _, known := v.blocks[e.Records]; !known {
			view, _ := ondisk.ViewRecords(v.file.Map(e.Records)[0], e.Layout)
			fresh, views = append(fresh, e.Records), append(views, view)
		}
	}
	failed := make([]error, len(fresh))
	v.sweep(fresh, func(worker, i int) error {
		w, n := &v.workers[worker], views[i].Len()
		w.unsigned = batch.Resized(w.unsigned, 2*n)
		failed[i] = v.file.Guard(func() error {
			_, err := views[i].Check(w.unsigned[:n], w.unsigned[n:])
			return err
		})
		return nil
	}, nil)
	for i, ref := range fresh {
		if v.damaged(failed[i]) && v.blocks[ref] == nil {
			v.blocks[ref] = new(broken(invariantRecords, "%v has a record that fails its check", ref))
		}
	}
	return append(v.check("a segment", refs...), v.check("a slot list", slots...)...)
}

func (v *verifier) isDamaged(ref blocks.Ref) bool { return v.blocks[ref] != nil }

// findLost tells lost of each of the slots that cannot be read.
func (v *verifier) findLost(set *segments.Set, slots iter.Seq[int], lost func(from, to int)) error {
	r := &reservoir{set: set}
	read := func(b *Batch, slots []int) error {
		batch.Start(b, nil, nil, slots)
		return cmp.Or(v.ctx.Err(), r.read(b))
	}
	return batch.Each(slots, func(b *Batch, slots []int) error {
		return batch.ReadIntact(b, slots, read, func(slot int, _ error) { lost(slot, slot+1) })
	}, func(*Batch, int) error { return nil })
}

func (v *verifier) blobs(ref blocks.Ref) []Damage {
	return v.once(ref, func() []Damage {
		var list []savedBlob
		damage := v.manifest("the list of blobs", ref, &list)
		for _, blob := range list {
			damage = append(damage, v.blob(blob)...)
		}
		return damage
	})
}

func (v *verifier) blob(blob savedBlob) []Damage {
	size := 0
	for _, piece := range blob.Pieces {
		size += int(piece.Size) - ondisk.HeaderSize
	}
	damage := append(v.check("a piece", blob.Pieces...), disagree(invariantBlobs, "its size", blob.Size, size)...)
	if size == 0 {
		damage = append(damage, broken(invariantBlobs, "it is empty"))
	}
	return of(KindBlob, blob.Name, damage)
}
