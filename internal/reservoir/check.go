package reservoir

import (
	"cmp"
	"fmt"
	"iter"
	"sync"

	"github.com/samplestore/samplestore/internal/audit"
	"github.com/samplestore/samplestore/internal/batch"
	"github.com/samplestore/samplestore/internal/blocks"
	"github.com/samplestore/samplestore/internal/ondisk"
	"github.com/samplestore/samplestore/internal/reservoir/segments"
	"github.com/samplestore/samplestore/internal/state"
)

type kind struct {
	*audit.Checker
	audits   func() map[blocks.Ref]error // waits for the results of auditSlots
	repairer *segments.Mender            // nil until the first Mend
}

// NewKind returns what checks and mends the reservoirs of a file.
func NewKind(checker *audit.Checker) audit.Kind {
	return &kind{Checker: checker, audits: func() map[blocks.Ref]error { return nil }}
}

func (*kind) Traits() audit.Traits {
	return audit.Traits{Name: state.KindReservoir, Home: audit.InHead, Marker: "segments"}
}

// Preview starts the audit of all slot lists.
func (v *kind) Preview(saved *state.Saved) (wait func()) {
	v.audits = sync.OnceValue(func() map[blocks.Ref]error { return v.auditSlots(saved.Heads()) })
	go v.audits()
	return func() { v.audits() }
}

func (v *kind) Check(o state.Object) []audit.Damage {
	return audit.Of(o, v.Once(o.Manifest, func() []audit.Damage { return v.checkReservoir(o.Manifest) }))
}

func (v *kind) checkReservoir(ref blocks.Ref) []audit.Damage {
	var m Manifest
	if damage := v.CheckManifest("its manifest", ref, &m); damage != nil {
		return damage
	}
	_, list, err := loadSegments(v.File, ref)
	damage := v.CheckBlocks("a list of segments", m.Segments.Pages...)
	if (damage == nil || list.Entries == nil) && v.Damaged(err) {
		return append(damage, audit.Broken(audit.InvariantSlots, "%v", err))
	}
	damage = append(damage, v.checkSegments(list.Entries)...)
	if len(damage) == 0 {
		damage = v.checkSlots(ref, list, m.Header.Held())
	}
	if len(damage) > 0 {
		v.noteLostSlots(&damage[0], list, m.Header.Held())
	}
	return damage
}

func (v *kind) checkSlots(ref blocks.Ref, list segments.List, held int) []audit.Damage {
	err, done := v.audits()[ref]
	if !done {
		err = new(segments.Tracer).Audit(v.File, list, held)
	}
	if v.Damaged(err) {
		return []audit.Damage{audit.Broken(audit.InvariantSlots, "%v", err)}
	}
	return nil
}

func (v *kind) noteLostSlots(damage *audit.Damage, list segments.List, held int) {
	set, stale, err := list.Remains(v.File, held)
	if err == nil {
		err = v.findLost(set, list.Suspects(set, v.IsDamaged), damage)
	}
	v.Damaged(err)
	if stale > 0 {
		damage.Detail += fmt.Sprintf(", so %d slots can give only the samples that they held before", stale)
	}
}

// auditSlots goes through the slot lists of each reservoir from its oldest
// version to its newest, and returns the result for each manifest. It may run beside other checks.
func (v *kind) auditSlots(heads blocks.Refs) map[blocks.Ref]error {
	versions, _ := state.ReservoirVersions(v.File, heads) // the check of each head reports damage
	results := map[blocks.Ref]error{}
	var tracer segments.Tracer
	for _, r := range versions {
		m, list, err := loadSegments(v.File, r.Manifest)
		err = cmp.Or(v.Ctx.Err(), err)
		if err == nil {
			err = tracer.Audit(v.File, list, m.Header.Held())
		}
		results[r.Manifest] = err
	}
	return results
}

// checkSegments checks those that no other reservoir manifest has listed, and returns the damage to all.
func (v *kind) checkSegments(entries []segments.Entry) (damage []audit.Damage) {
	var refs, slots, fresh blocks.Refs
	var views []ondisk.Records
	for _, e := range entries {
		if e.Records.IsZero() {
			continue // its page is lost
		}
		refs = append(refs, e.Records)
		slots = append(slots, e.Slots)
		if !v.Checked(e.Records) {
			view, _ := ondisk.ViewRecords(v.File.Map(e.Records)[0], e.Layout)
			fresh = append(fresh, e.Records)
			views = append(views, view)
		}
	}
	failed := make([]error, len(fresh))
	v.Sweep(fresh, func(worker, i int) error {
		w, n := &v.Workers[worker], views[i].Len()
		w.Unsigned = batch.Resized(w.Unsigned, 2*n)
		failed[i] = v.File.Guard(func() error {
			_, err := views[i].Check(w.Unsigned[:n], w.Unsigned[n:])
			return err
		})
		return nil
	}, nil)
	for i, ref := range fresh {
		if v.Damaged(failed[i]) {
			v.Condemn(ref, audit.Broken(audit.InvariantRecords, "%v has a record that fails its check", ref))
		}
	}
	return append(v.CheckBlocks("a segment", refs...), v.CheckBlocks("a slot list", slots...)...)
}

// findLost adds to damage each of the slots that cannot be read.
func (v *kind) findLost(set *segments.Set, slots iter.Seq[int], damage *audit.Damage) error {
	r := &core{set: set}
	read := func(b *batch.Batch, slots []int) error {
		batch.Start(b, nil, nil, slots)
		return cmp.Or(v.Ctx.Err(), r.read(b))
	}
	return batch.Each(slots, func(b *batch.Batch, slots []int) error {
		return batch.ReadIntact(b, slots, read, func(slot int, _ error) { audit.AddRows(damage, slot, slot+1) })
	}, func(*batch.Batch, int) error { return nil })
}

// Mend keeps the intact samples. If some are lost, the rest become all that it has
// seen: it then opens with the same options, which a smaller capacity would not allow.
func (v *kind) Mend(to *audit.Mender, o state.Object, damage []audit.Damage) audit.Mended {
	gone := audit.Mended{Damage: audit.Lost(damage, "the reservoir is lost")}
	m, list, _ := loadSegments(v.File, o.Manifest) // that is the damage
	h := &m.Header
	if list.Entries == nil || m.validate() != nil {
		return gone
	}
	oldest := 0
	if damage[0].Count > 0 && h.Policy == Newest && h.Seen > h.Capacity {
		oldest = h.Seen % h.Capacity
	}
	if v.repairer == nil {
		v.repairer = &segments.Mender{From: v.File, To: to.Stage, Damaged: v.IsDamaged}
	}
	list, kept, stale, err := v.repairer.Mend(v.Ctx, list, h.Held(), oldest)
	switch {
	case v.Damaged(err):
		return gone
	case kept < h.Held():
		h.Seen, h.Inherited = kept, min(h.Inherited, kept)
		damage = audit.Lost(damage, "those samples are lost; it now holds %d, and counts as having seen only those", kept)
	case stale > 0:
		damage = audit.Lost(damage, "the newer samples are lost, and those take their places")
	default:
		damage = audit.Repaired(damage, "no sample that it holds was there")
	}
	m.Segments, err = list.Save(to.Stage, segments.List{})
	v.Fail(err)
	o.Manifest = to.Put(m)
	return audit.Mended{Objects: []state.Object{o}, Damage: damage}
}
