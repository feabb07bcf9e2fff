package store

import (
	"slices"

	"github.com/samplestore/samplestore/codec/intarray"
	"github.com/samplestore/samplestore/internal/blocks"
	"github.com/samplestore/samplestore/internal/column"
	"github.com/samplestore/samplestore/internal/errs"
)

func (v *verifier) array(ref blocks.Ref) []Damage {
	var m arrayManifest
	if damage := v.manifest("its manifest", ref, &m); damage != nil {
		return damage
	}
	v.check("", m.Values.Pages...)
	var damage []Damage
	found := arrayManifest{Signed: m.Signed}
	for number, ref := range m.Values.Pages {
		from, to := number*column.PageLen, min((number+1)*column.PageLen, m.Values.Len)
		bad := v.check("a page", ref)
		if bad == nil {
			if page, err := v.arrayPage(ref); v.damaged(err) {
				bad = []Damage{broken(invariantArrays, "page %d: %v", number, err)}
			} else if bad = disagree(invariantArrays, "a page's length", to-from, page.Len()); bad == nil {
				found.addPage(ref, page)
			}
		}
		if bad != nil && from < to {
			bad[0].addRows(from, to)
		}
		damage = append(damage, bad...)
	}
	if damage != nil {
		return damage
	}
	return slices.Concat(
		disagree(invariantArrays, "its length", m.Values.Len, found.Values.Len),
		disagree(invariantArrays, "the pair of its bounds", [2]uint64{m.Min, m.Max}, [2]uint64{found.Min, found.Max}))
}

// arrayPage reads a page, with its own checksum.
func (v *verifier) arrayPage(ref blocks.Ref) (intarray.Array, error) {
	payload, err := v.file.Payload(ref)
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
func (m *arrayManifest) addPage(ref blocks.Ref, page intarray.Array) {
	if m.Signed {
		widenBounds[int64](m, page)
	} else {
		widenBounds[uint64](m, page)
	}
	m.Values.Pages, m.Values.Len = append(m.Values.Pages, ref), m.Values.Len+page.Len()
}
