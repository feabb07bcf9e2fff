package state

import (
	"cmp"
	"iter"
	"slices"

	"github.com/samplestore/samplestore/internal/blocks"
	"github.com/samplestore/samplestore/internal/errs"
)

// EntriesPerPage bounds a page.
const EntriesPerPage = 64

// A Keyed entry has its own key.
type Keyed[K cmp.Ordered] interface{ key() K }

// A List list is sorted by key, and stored in pages so that a change to a long one is cheap.
// Its methods return a new list, which shares the pages that did not change.
type List[K cmp.Ordered, T Keyed[K]] []listPage[T]

type listPage[T any] struct {
	ref     blocks.Ref // zero until it is stored
	entries []T        // never empty
}

// PagesOf returns the list of some entries.
func PagesOf[K cmp.Ordered, T Keyed[K]](sorted []T) (p List[K, T]) {
	for entries := range slices.Chunk(sorted, EntriesPerPage) {
		p = append(p, listPage[T]{entries: entries})
	}
	return p
}

// Load appends stored pages.
func (p *List[K, T]) Load(file blocks.ManifestReader, refs ...blocks.Ref) error {
	for _, ref := range refs {
		page := listPage[T]{ref: ref}
		if err := file.Manifest(ref, &page.entries); err != nil {
			return err
		}
		if len(page.entries) == 0 {
			return errs.Corruptf("%v is an empty page", ref)
		}
		*p = append(*p, page)
	}
	return nil
}

// put stages the changed pages, which belong to p alone, and lists all.
func (p List[K, T]) put(stage blocks.ManifestWriter) (refs blocks.Refs, err error) {
	refs = make(blocks.Refs, len(p))
	for i := range p {
		if p[i].ref.IsZero() {
			if p[i].ref, err = stage.PutManifest(p[i].entries); err != nil {
				return nil, err
			}
		}
		refs[i] = p[i].ref
	}
	return refs, nil
}

// All yields the entries in order. They must not be changed.
func (p List[K, T]) All() iter.Seq[*T] {
	return func(yield func(*T) bool) {
		for _, page := range p {
			for i := range page.entries {
				if !yield(&page.entries[i]) {
					return
				}
			}
		}
	}
}

// Flat returns a copy of the entries.
func (p List[K, T]) Flat() (entries []T) {
	for _, page := range p {
		entries = append(entries, page.entries...)
	}
	return entries
}

// search returns where a key is or would go, in a list that is not empty.
func (p List[K, T]) search(key K) (page, i int, found bool) {
	page, _ = slices.BinarySearchFunc(p[:len(p)-1], key, func(page listPage[T], key K) int {
		return cmp.Compare(page.entries[len(page.entries)-1].key(), key)
	})
	i, found = slices.BinarySearchFunc(p[page].entries, key, func(e T, key K) int { return cmp.Compare(e.key(), key) })
	return page, i, found
}

// Get returns the entry with a key, which must not be changed, or nil.
func (p List[K, T]) Get(key K) *T {
	if len(p) > 0 {
		if page, i, found := p.search(key); found {
			return &p[page].entries[i]
		}
	}
	return nil
}

// With adds an entry, or replaces the one with its key.
func (p List[K, T]) With(e T) List[K, T] {
	if len(p) == 0 {
		return PagesOf([]T{e})
	}
	page, i, found := p.search(e.key())
	old, next := p[page].entries, i
	if found {
		next++
	}
	entries := slices.Concat(old[:i], []T{e}, old[next:])
	pages := List[K, T]{{entries: entries}}
	switch half := len(entries) / 2; {
	case len(entries) <= EntriesPerPage:
	case i == len(old):
		pages = List[K, T]{p[page], {entries: []T{e}}}
	default:
		pages = List[K, T]{{entries: entries[:half]}, {entries: entries[half:]}}
	}
	return slices.Concat(p[:page], pages, p[page+1:])
}

// Edit calls change on a copy of each entry that matches, and keeps that if it returns true.
func (p List[K, T]) Edit(match, change func(*T) bool) List[K, T] {
	edited := make(List[K, T], 0, len(p))
	for _, page := range p {
		first := 0
		for first < len(page.entries) && !match(&page.entries[first]) {
			first++
		}
		if first < len(page.entries) {
			kept := append(make([]T, 0, len(page.entries)), page.entries[:first]...)
			for _, e := range page.entries[first:] {
				kept = append(kept, e)
				if match(&kept[len(kept)-1]) && !change(&kept[len(kept)-1]) {
					kept = kept[:len(kept)-1]
				}
			}
			page = listPage[T]{entries: kept}
		}
		if len(page.entries) > 0 {
			edited = append(edited, page)
		}
	}
	return edited
}

// Without removes the entries that match.
func (p List[K, T]) Without(match func(*T) bool) List[K, T] {
	return p.Edit(match, func(*T) bool { return false })
}

// Latest joins pages of several ages, oldest first, into one list.
func (p List[K, T]) Latest() List[K, T] {
	entries := p.Flat()
	slices.Reverse(entries)
	slices.SortStableFunc(entries, func(a, b T) int { return cmp.Compare(a.key(), b.key()) })
	return PagesOf(slices.CompactFunc(entries, func(a, b T) bool { return a.key() == b.key() }))
}
