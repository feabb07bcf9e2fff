// Package upkeep verifies, salvages and copies a store. It leaves each object to its kind.
package upkeep

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/samplestore/samplestore/internal/audit"
	"github.com/samplestore/samplestore/internal/blocks"
	"github.com/samplestore/samplestore/internal/errs"
	"github.com/samplestore/samplestore/internal/state"
)

// Verify is store.Verify, but damage is no error.
func Verify(ctx context.Context, path string, progress blocks.Progress, kinds Kinds) (*audit.Report, error) {
	file, pages := blocks.Open(path, blocks.Options{ReadOnly: true, Live: true, Yield: true, LockTimeout: blocks.DefaultLockTimeout})
	var remains blocks.Remains
	if errors.Is(pages, errs.ErrCorrupt) { // what can still be found tells which objects are affected
		var err error
		remains, err = blocks.Scavenge(ctx, path, blocks.DefaultLockTimeout)
		if errors.Is(err, errs.ErrCorrupt) && !errors.Is(pages, blocks.ErrNotStore) {
			return &audit.Report{Damage: []audit.Damage{audit.Broken(audit.InvariantPages, "%v", pages)}}, nil
		} else if err != nil {
			return nil, err
		}
		file = remains.File
	} else if pages != nil {
		return nil, pages
	}
	defer file.Close()
	v := newInspector(ctx, path, file, progress, kinds)
	defer v.close()
	v.ReadSources = true
	var report *audit.Report
	if remains.RootLost {
		report = v.strayState(remains)
	} else {
		report = v.state(file.Root())
	}
	if pages == nil && v.Err == nil {
		pages = file.CheckPages(2 * time.Second)
	}
	report.PagesUnchecked = errors.Is(pages, blocks.ErrBusy)
	if !report.PagesUnchecked && v.Damaged(pages) {
		report.Damage = slices.Insert(report.Damage, 0, audit.Broken(audit.InvariantPages, "%v", pages))
	}
	report.Damage = append(report.Damage, v.Leaves...)
	return report, v.Err
}

// Kinds returns one of each kind, for a checker's file. One that has a Close method is closed at the end.
type Kinds func(*audit.Checker) []audit.Kind

// An inspector checks a saved state, and leaves each object to its kind.
type inspector struct {
	*audit.Checker
	kinds []audit.Kind
}

func newInspector(ctx context.Context, path string, file *blocks.File, progress blocks.Progress, kinds Kinds) *inspector {
	checker := audit.NewChecker(ctx, path, file, progress)
	return &inspector{checker, kinds(checker)}
}

func (v *inspector) close() {
	for _, kind := range v.kinds {
		if closer, ok := kind.(interface{ Close() }); ok {
			closer.Close()
		}
	}
	v.Close()
}

// kindOf returns nil for an object of no known kind.
func (v *inspector) kindOf(o state.Object) audit.Kind {
	for _, kind := range v.kinds {
		if kind.Traits().Name == o.Kind {
			return kind
		}
	}
	return nil
}

func (v *inspector) checkObject(o state.Object) []audit.Damage { return v.kindOf(o).Check(o) }

// belongsInCatalog reports whether an entry of the catalog is of a kind that lives there.
func (v *inspector) belongsInCatalog(o state.Object) bool {
	kind := v.kindOf(o)
	return kind != nil && kind.Traits().Home == audit.InCatalog
}

// listed checks an entry of the catalog.
func (v *inspector) listed(o state.Object) []audit.Damage {
	if !v.belongsInCatalog(o) {
		return audit.Of(o, []audit.Damage{audit.Broken(audit.InvariantNames, "there is no such kind")})
	}
	return v.checkObject(o)
}

const headDescription = "the list of positions and reservoirs"

func (v *inspector) head(ref blocks.Ref) []audit.Damage {
	return v.Once(ref, func() []audit.Damage {
		var head state.Head
		damage := v.CheckManifest(headDescription, ref, &head)
		var last state.Object
		for _, o := range head.Objects() {
			if o.Kind == last.Kind && o.Name <= last.Name {
				damage = append(damage, audit.Broken(audit.InvariantNames, "the name %q is repeated or out of order", o.Name))
			}
			damage = append(damage, v.checkObject(o)...)
			last = o
		}
		return damage
	})
}

// lists decodes a root, its catalog and its history, as far as they are intact.
func (v *inspector) lists(root blocks.Ref) (saved state.Saved, damage []audit.Damage) {
	damage = v.CheckManifest("the root, which lists all objects and checkpoints", root, &saved.Root)
	damage = append(damage, v.CheckBlocks("the list of the store's earlier states, which a push or pull needs", saved.Ancestry...)...)
	return saved, append(damage, v.listsUnder(&saved)...)
}

func (v *inspector) listsUnder(saved *state.Saved) []audit.Damage {
	return append(loadIntact(v, "a list of datasets and arrays", &saved.Objects, saved.CatalogPages),
		loadIntact(v, "a list of checkpoints", &saved.History.List, saved.HistoryPages)...)
}

func loadIntact[K cmp.Ordered, T state.Keyed[K]](v *inspector, what string, list *state.List[K, T], pages blocks.Refs) (damage []audit.Damage) {
	for _, ref := range pages {
		if bad := v.CheckBlocks(what, ref); bad != nil {
			damage = append(damage, bad...)
		} else if err := list.Load(v.File, ref); v.Damaged(err) {
			damage = append(damage, audit.Broken(audit.InvariantHashes, "%s: %v", what, err))
		}
	}
	return damage
}

// state checks all that is under a root.
func (v *inspector) state(root blocks.Ref) *audit.Report {
	all := v.File.Reach(root, nil)
	v.Expect(all.Bytes())
	saved, damage := v.lists(root)
	report := &audit.Report{Damage: append(damage, v.names(&saved)...)}
	for _, kind := range v.kinds {
		if previewer, ok := kind.(audit.Previewer); ok {
			wait := previewer.Preview(&saved)
			defer wait()
		}
	}
	for o := range saved.Objects.All() {
		report.Damage = append(report.Damage, v.listed(*o)...)
	}
	audit.AddTo(report, 0, v.head(saved.Head))
	last := 0
	for e := range saved.History.All() {
		damage := slices.Concat(v.head(e.Head), v.checkObject(e.BlobList()))
		if e.ID <= last || e.ID > saved.LastCheckpoint {
			damage = append(damage, audit.Broken(audit.InvariantIDs, "its id follows %d, and the last given is %d", last, saved.LastCheckpoint))
		}
		if e.Parent >= e.ID {
			damage = append(damage, audit.Broken(audit.InvariantIDs, "it is older than its parent, %d", e.Parent))
		}
		last = e.ID
		if len(damage) == 0 && e.Resumes() {
			report.Checkpoint = e.ID
		}
		audit.AddTo(report, e.ID, damage)
	}
	if len(report.Damage) == 0 { // a field that the checks above do not know may list more
		report.Damage = v.CheckBlocks("the store", all...)
	}
	report.Blocks, report.Bytes = v.Totals()
	return report
}

func (v *inspector) names(saved *state.Saved) (damage []audit.Damage) {
	objects := saved.Objects.Flat()
	for i, o := range objects {
		if i > 0 && objects[i-1].Name >= o.Name {
			damage = append(damage, audit.Broken(audit.InvariantNames, "the name %q is repeated or out of order", o.Name))
		}
	}
	var head state.Head
	_ = v.File.Manifest(saved.Head, &head) // v.head reports it
	for _, r := range head.Reservoirs {
		if saved.Objects.Get(r.Name) != nil {
			damage = append(damage, audit.Broken(audit.InvariantNames, "a reservoir and another object are both named %q", r.Name))
		}
	}
	return damage
}
