package dataset

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/samplestore/samplestore/internal/errs"
	"github.com/samplestore/samplestore/internal/state"
)

// A ClassGuard keeps a program from using two ids for one label of related datasets, which those of
// different stores may have, and those that release 0.1.0 wrote. The zero value is ready for any goroutine.
type ClassGuard struct {
	mu      sync.Mutex
	watched map[ClassTicket]*watchedSource
	used    []*watchedSource
}

// A ClassTicket stands for a source's class ids, and does not keep the source open.
type ClassTicket uint64

type watchedSource struct {
	datasets []labelSet
	classes  []string
	given    bool // to all of its datasets
}

// Watch returns the ticket of a source. It lasts until the source's store is closed or its dataset removed.
func (g *ClassGuard) Watch(source Source) (ClassTicket, error) {
	classes, err := source.Classes()
	if err != nil || len(classes) == 0 {
		return 0, err
	}
	w := &watchedSource{classes: classes, given: true}
	var sum uint64
	for _, d := range source.datasets() {
		c, err := d.classMap()
		if err != nil {
			return 0, d.about(err)
		}
		w.datasets = append(w.datasets, labelSet{d.library, d.name, c.Classes})
		w.given = w.given && c.Given
		sum = fold(fold(sum, hashLabel(fmt.Sprintf("%p %t %s", d.library, c.Given, d.name))), uint64(len(c.Classes)))
	}
	for _, label := range classes {
		sum = fold(sum, hashLabel(label))
	}

	g.mu.Lock()
	defer g.mu.Unlock()
	if g.watched == nil {
		g.watched = map[ClassTicket]*watchedSource{}
	}
	if g.watched[ClassTicket(sum)] == nil {
		g.watched[ClassTicket(sum)] = w
	}
	return ClassTicket(sum), nil
}

// Use notes that a source's class ids are in use. It returns ErrMismatch if a related source that is in use has
// another id for one of its labels, unless both were given their classes and are not named as splits of one set.
// A ticket that has ended is ignored.
func (g *ClassGuard) Use(ticket ClassTicket) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	w := g.watched[ticket]
	if w == nil || w.hasEnded() || slices.Contains(g.used, w) {
		return nil
	}
	// A dataset that is opened anew with other classes takes the place of its earlier handles.
	others := slices.DeleteFunc(slices.Clone(g.used), func(other *watchedSource) bool {
		return other.hasEnded() || slices.EqualFunc(other.datasets, w.datasets, labelSet.isOf)
	})
	ids := idsOf(w.classes)
	for _, other := range others {
		if err := w.compare(ids, other); err != nil {
			return err
		}
	}
	g.used = append(others, w)
	return nil
}

// Prune frees what the guard holds for stores that are closed and datasets that are removed.
func (g *ClassGuard) Prune() {
	g.mu.Lock()
	defer g.mu.Unlock()
	maps.DeleteFunc(g.watched, func(_ ClassTicket, w *watchedSource) bool { return w.hasEnded() })
	g.used = slices.DeleteFunc(g.used, (*watchedSource).hasEnded)
}

func (a labelSet) isOf(b labelSet) bool { return a.library == b.library && a.name == b.name }

func (w *watchedSource) hasEnded() bool {
	return slices.ContainsFunc(w.datasets, func(d labelSet) bool {
		d.library.keeper.Lock()
		defer d.library.keeper.Unlock()
		return d.library.keeper.Closed || d.library.keeper.KindOf(d.name) != state.KindDataset
	})
}

// compare finds a label of related datasets to which w, which has these ids, and other give different ids.
func (w *watchedSource) compare(ids map[string]int32, other *watchedSource) error {
	common := min(len(w.classes), len(other.classes))
	if slices.Equal(w.classes[:common], other.classes[:common]) {
		return nil
	}
	otherIDs := idsOf(other.classes)
	for _, a := range w.datasets {
		own := idsOf(a.labels)
		for _, b := range other.datasets {
			r := relate(a, own, b)
			if !r.related || w.given && other.given && !r.splits {
				continue
			}
			for _, label := range b.labels {
				if _, shared := own[label]; shared && ids[label] != otherIDs[label] {
					return errs.Mismatchf("the label %.80q has class id %d in %v, but %d in %v", label, ids[label], w, otherIDs[label], other)
				}
			}
		}
	}
	return nil
}

func (w *watchedSource) String() string {
	names := make([]string, len(w.datasets))
	for i, d := range w.datasets {
		names[i] = fmt.Sprintf("%q of %s", d.name, d.library.keeper.Path)
	}
	if len(names) == 1 {
		return "dataset " + names[0]
	}
	return "the mixture of " + strings.Join(names, " and ")
}
