package array

import (
	"fmt"
	"slices"

	"github.com/samplestore/samplestore/codec/intarray"
	"github.com/samplestore/samplestore/internal/audit"
	"github.com/samplestore/samplestore/internal/blocks"
	"github.com/samplestore/samplestore/internal/column"
	"github.com/samplestore/samplestore/internal/errs"
	"github.com/samplestore/samplestore/internal/state"
)

type kind struct{ *audit.Checker }

// NewKind returns what checks and mends the arrays of a file.
func NewKind(checker *audit.Checker) audit.Kind { return kind{checker} }

func (kind) Traits() audit.Traits {
	return audit.Traits{Name: state.KindArray, Home: audit.InCatalog, Marker: "max_bins"}
}

func (v kind) Check(o state.Object) []audit.Damage {
	return audit.Of(o, v.Once(o.Manifest, func() []audit.Damage { return v.checkArray(o.Manifest) }))
}

func (v kind) checkArray(ref blocks.Ref) []audit.Damage {
	var m Manifest
	if damage := v.CheckManifest("its manifest", ref, &m); damage != nil {
		return damage
	}
	v.CheckBlocks("", m.Values.Pages...)
	var damage []audit.Damage
	found := Manifest{Signed: m.Signed}
	for number, ref := range m.Values.Pages {
		from, to := number*column.PageLen, min((number+1)*column.PageLen, m.Values.Len)
		page, bad := v.checkPage(ref, number, to-from)
		if bad == nil {
			found.addPage(ref, page)
		}
		if bad != nil && from < to {
			audit.AddRows(&bad[0], from, to)
		}
		damage = append(damage, bad...)
	}
	if damage != nil {
		return damage
	}
	return slices.Concat(
		audit.Disagree(audit.InvariantArrays, "its length", m.Values.Len, found.Values.Len),
		audit.Disagree(audit.InvariantArrays, "the pair of its bounds", [2]uint64{m.Min, m.Max}, [2]uint64{found.Min, found.Max}))
}

func (v kind) checkPage(ref blocks.Ref, number, length int) (intarray.Array, []audit.Damage) {
	if damage := v.CheckBlocks("a page", ref); damage != nil {
		return intarray.Array{}, damage
	}
	page, err := v.arrayPage(ref)
	if v.Damaged(err) {
		return page, []audit.Damage{audit.Broken(audit.InvariantArrays, "page %d: %v", number, err)}
	}
	return page, audit.Disagree(audit.InvariantArrays, "a page's length", length, page.Len())
}

// arrayPage reads a page, with its own checksum.
func (v kind) arrayPage(ref blocks.Ref) (intarray.Array, error) {
	payload, err := v.File.Payload(ref)
	if err != nil {
		return intarray.Array{}, err
	}
	page, err := intarray.Parse(payload)
	if err != nil {
		err = errs.Corruptf("%v", err)
	}
	return page, err
}

// addPage appends a page that is already stored.
func (m *Manifest) addPage(ref blocks.Ref, page intarray.Array) {
	if m.Signed {
		widenBounds[int64](m, page)
	} else {
		widenBounds[uint64](m, page)
	}
	m.Values.Pages = append(m.Values.Pages, ref)
	m.Values.Len += page.Len()
}

// Mend keeps each run of intact pages as an array of its own, since to close a gap would move the values after it.
func (v kind) Mend(to *audit.Mender, o state.Object, damage []audit.Damage) audit.Mended {
	var old Manifest
	_ = v.CheckManifest("", o.Manifest, &old)
	var kept []state.Object
	var names []string
	for number := 0; number < len(old.Values.Pages); number++ {
		first := number * column.PageLen
		m := old
		m.Values = column.Column{}
		for ; number < len(old.Values.Pages); number++ {
			page, err := v.arrayPage(old.Values.Pages[number])
			if v.Damaged(err) || v.Err != nil {
				break
			}
			m.addPage(to.Keep(old.Values.Pages[number]), page)
		}
		if m.Values.Len == 0 {
			continue
		}
		m.Signed = m.Signed && int64(m.Min) < 0
		name := to.FreshName(fmt.Sprintf("%s.rows-%d-%d", o.Name, first, first+m.Values.Len-1))
		kept = append(kept, state.Object{Name: name, Kind: o.Kind, Manifest: to.Put(m)})
		names = append(names, name)
	}
	if kept == nil {
		return audit.Mended{Damage: audit.Lost(damage, "the array is lost")}
	}
	return audit.Mended{Objects: kept, Damage: audit.Lost(damage, "those rows are lost, and the rest is in %q", names)}
}
