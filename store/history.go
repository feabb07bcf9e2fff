package store

import (
	"iter"
	"slices"

	"github.com/samplestore/samplestore/store/internal/blocks"
	"github.com/samplestore/samplestore/store/internal/replica"
)

// checkpointEntry is a checkpoint as the history lists it.
type checkpointEntry struct {
	ID        int        `msgpack:"id"`
	Step      int        `msgpack:"step"`
	Name      string     `msgpack:"name"`
	Time      int64      `msgpack:"time"` // Unix, in nanoseconds
	Origin    Origin     `msgpack:"origin"`
	From      int        `msgpack:"from"`
	Abandoned bool       `msgpack:"abandoned"`
	Datasets  []string   `msgpack:"datasets"` // that its loaders read
	Head      blocks.Ref `msgpack:"head"`
	Blobs     blocks.Ref `msgpack:"blobs"`
}

const checkpointsPerPage = 64

// history lists the checkpoints, oldest first, in pages so that a long one is cheap
// to extend. Its methods return a new history, and share the pages that did not change.
type history []historyPage

type historyPage struct {
	ref     blocks.Ref // zero until it is stored
	entries []checkpointEntry
}

func loadHistory(file replica.Reader, pages blocks.Refs) (history, error) {
	h := make(history, len(pages))
	for i, ref := range pages {
		h[i].ref = ref
		if err := file.Manifest(ref, &h[i].entries); err != nil {
			return nil, err
		}
	}
	return h, nil
}

// put stages the changed pages, which belong to h alone, and lists all.
func (h history) put(stage replica.Writer) (refs blocks.Refs, err error) {
	for i := range h {
		if h[i].ref.IsZero() {
			if h[i].ref, err = stage.PutManifest(h[i].entries); err != nil {
				return nil, err
			}
		}
		refs = append(refs, h[i].ref)
	}
	return refs, nil
}

func (h history) newestFirst() iter.Seq[*checkpointEntry] {
	return func(yield func(*checkpointEntry) bool) {
		for _, page := range slices.Backward(h) {
			for i := len(page.entries) - 1; i >= 0; i-- {
				if !yield(&page.entries[i]) {
					return
				}
			}
		}
	}
}

// find returns the newest checkpoint that passes a test, or nil.
func (h history) find(test func(*checkpointEntry) bool) *checkpointEntry {
	for e := range h.newestFirst() {
		if test(e) {
			return e
		}
	}
	return nil
}

// resumable returns the checkpoint that Resume picks, or nil.
func (h history) resumable() *checkpointEntry {
	return h.find((*checkpointEntry).resumes)
}

func (e *checkpointEntry) resumes() bool {
	return e.Origin != OriginAutomatic && e.Origin != OriginSalvaged
}

func (h history) with(e checkpointEntry) history {
	h = slices.Clone(h)
	if len(h) == 0 || len(h[len(h)-1].entries) == checkpointsPerPage {
		h = append(h, historyPage{})
	}
	last := &h[len(h)-1]
	*last = historyPage{entries: append(slices.Clip(last.entries), e)}
	return h
}

// edit passes the entries of each page with a match through change, which may alter its argument.
func (h history) edit(match func(*checkpointEntry) bool, change func([]checkpointEntry) []checkpointEntry) history {
	var edited history
	for i, page := range h {
		if h[i:i+1].find(match) != nil {
			page = historyPage{entries: change(slices.Clone(page.entries))}
		}
		if len(page.entries) > 0 {
			edited = append(edited, page)
		}
	}
	return edited
}

func (h history) without(match func(*checkpointEntry) bool) history {
	return h.edit(match, func(entries []checkpointEntry) []checkpointEntry {
		return slices.DeleteFunc(entries, func(e checkpointEntry) bool { return match(&e) })
	})
}

// abandonAfter marks the checkpoints that a rollback to id leaves behind.
func (h history) abandonAfter(id int) history {
	later := func(e *checkpointEntry) bool { return e.ID > id && e.Origin != OriginAutomatic && !e.Abandoned }
	return h.edit(later, func(entries []checkpointEntry) []checkpointEntry {
		for i := range entries {
			entries[i].Abandoned = entries[i].Abandoned || later(&entries[i])
		}
		return entries
	})
}

func (e *checkpointEntry) counted() bool { return e.Origin == OriginCheckpoint && e.Name == "" }

func (e *checkpointEntry) derived() bool {
	return e.Origin == OriginRollback || e.Origin == OriginAmend
}

// keepNewest drops all but keep of the checkpoints in a class, abandoned ones first and then the oldest.
func (h history) keepNewest(keep int, class func(*checkpointEntry) bool) history {
	kept := map[int]bool{}
	for _, abandoned := range []bool{false, true} {
		for e := range h.newestFirst() {
			if len(kept) < keep && e.Abandoned == abandoned && class(e) {
				kept[e.ID] = true
			}
		}
	}
	return h.without(func(e *checkpointEntry) bool { return class(e) && !kept[e.ID] })
}

// retain applies retention after a new checkpoint. Rollbacks and amendments
// do not count, and go once keep counted checkpoints have followed them.
func (h history) retain(keep int) history {
	if keep < 0 {
		return h
	}
	h = h.keepNewest(keep, (*checkpointEntry).counted)
	seen := 0
	oldest := h.find(func(e *checkpointEntry) bool {
		if e.counted() {
			seen++
		}
		return seen == keep
	})
	return h.without(func(e *checkpointEntry) bool { return oldest != nil && e.derived() && e.ID < oldest.ID })
}
